"""Google's Interactions API, for clients. To the pipeline it is a dialect apart from generateContent."""

from dragoman.dialects.common.sides import ClientSide
from dragoman.dialects.gemini.interactions.errors import write_error
from dragoman.dialects.gemini.interactions.wire import NAME

CLIENT = ClientSide(name=NAME, write_error=write_error)
