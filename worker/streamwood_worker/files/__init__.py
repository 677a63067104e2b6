"""Reading CSV, JSON Lines and Parquet files as records."""
