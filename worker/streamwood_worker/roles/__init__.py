"""The jobs that a worker can take on. They share nothing but topics."""
