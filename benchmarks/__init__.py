"""Measurements of walshlearn beside its baselines. Run `python -m benchmarks --help`."""
