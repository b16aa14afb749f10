"""What each real provider refuses."""

from tests.support.rules import anthropic, bedrock, openai_responses

RULES = {
    "bedrock": bedrock.broken_rule,
    "anthropic": anthropic.broken_rule,
    "openai-responses": openai_responses.broken_rule,
}
