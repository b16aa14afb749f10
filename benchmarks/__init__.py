"""Measures what Dragoman costs to run, beside other gateways, against a mock provider on loopback."""
