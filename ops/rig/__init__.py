"""Real workers around a real broker, for the integration tests, the chaos run and the benchmarks."""
