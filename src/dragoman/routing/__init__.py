"""Strategies and provider health."""
