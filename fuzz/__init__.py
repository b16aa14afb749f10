"""Fuzzing of the gateway's own parsers. See docs/testing.md."""
