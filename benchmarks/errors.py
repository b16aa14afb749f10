class BenchmarkError(Exception):
    """Something went wrong that makes a figure meaningless."""


class WrongMessage(BenchmarkError):
    """A reply or an upstream request is not the one that the workload calls for."""


# What indexing into JSON of an unexpected shape raises. Bad JSON and bad base64 are ValueErrors.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
