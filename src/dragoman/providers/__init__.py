"""Transport to providers, and the embedded engine."""
