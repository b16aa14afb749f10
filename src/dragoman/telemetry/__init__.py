"""Metrics, traces and logs of the calls that the gateway serves."""
