"""One folder for each wire format: bytes to core and back. No I/O."""
