"""Blocking safety thresholds, for providers that have none."""
