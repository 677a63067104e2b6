"""State by key, in bounded memory: what the tables, the streams and the found features are made of."""
