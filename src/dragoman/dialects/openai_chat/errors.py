"""OpenAI's error object, both ways."""

from dragoman.core.errors import GatewayError
from dragoman.dialects.common.failures import classify, error_object
from dragoman.dialects.common.openai_errors import openai_error
from dragoman.dialects.common.sides import ErrorReply
from dragoman.dialects.openai_chat.wire import NAME


def read_error(status: int, body: bytes) -> GatewayError:
    details = error_object(body)
    metadata, message = details.get("metadata"), details.get("message")
    # OpenRouter says only "Provider returned error", and keeps the cause apart.
    if isinstance(metadata, dict) and isinstance(cause := metadata.get("raw"), str) and cause and message:
        details["message"] = f"{message}: {cause}"
    return classify(status, details, NAME)


def write_error(error: GatewayError) -> ErrorReply:
    return openai_error(error, NAME)
