"""Schema registries for the tests and benchmarks: a real one, and a stand-in that can be made to misbehave."""
