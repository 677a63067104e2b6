"""Forests of Hoeffding trees that learn from a stream of records."""
