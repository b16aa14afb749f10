"""Merge Gateway's native API. Only clients speak it."""

from dragoman.dialects.common.sides import ClientSide
from dragoman.dialects.merge import errors
from dragoman.dialects.merge.wire import NAME

CLIENT = ClientSide(name=NAME, write_error=errors.write_error)
