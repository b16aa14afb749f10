"""OpenAI's error object, both ways."""

from dragoman.core.errors import GatewayError
from dragoman.dialects.common.failures import classify, error_object
from dragoman.dialects.common.openai_errors import openai_error
from dragoman.dialects.common.sides import ErrorReply
from dragoman.dialects.openai_chat.wire import NAME


def read_error(status: int, body: bytes) -> GatewayError:
    return classify(status, error_object(body), NAME)


def write_error(error: GatewayError) -> ErrorReply:
    return openai_error(error, NAME)
