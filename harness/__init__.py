"""What tests and benchmarks share. It imports neither, and is not installed."""
