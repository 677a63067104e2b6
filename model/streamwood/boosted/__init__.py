"""Gradient-boosted trees, fitted in many passes over rows that are all at hand."""
