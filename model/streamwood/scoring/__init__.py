"""How good predictions were, beside naive baselines: over a whole stream, and over its latest records."""
