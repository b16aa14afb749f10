"""The database and the journal in the data folder."""

LOCK_FILE = "gateway.lock"
