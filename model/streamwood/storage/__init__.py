"""The stored form: one codec for snapshots, published models and model files."""
