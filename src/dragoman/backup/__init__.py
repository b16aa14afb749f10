"""Copying all of a gateway's data: to a file, from a file, or from a folder to a cluster."""


class BackupError(Exception):
    """Its message is for the operator."""
