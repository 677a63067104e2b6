"""The finder: it makes candidate features from all that an event leads to, and serves a bounded choice of them."""
