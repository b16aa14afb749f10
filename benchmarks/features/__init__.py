"""Every feature through every interface, at two sizes: `python -m benchmarks.features`."""
