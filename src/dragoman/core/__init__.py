"""The neutral model that every dialect converts to and from. No I/O."""
