"""The database and the journal in the data folder."""

ADMIN_KEY_FILE = "admin.key"
LOCK_FILE = "gateway.lock"
