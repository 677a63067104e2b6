"""Everything around the product: the test broker, the monitoring stack and the benchmarks."""
