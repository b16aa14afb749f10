"""How each gateway is installed, configured, started and stopped."""
