"""What each real provider refuses."""

from tests.support.rules import anthropic, openai_responses

RULES = {"anthropic": anthropic.broken_rule, "openai-responses": openai_responses.broken_rule}
