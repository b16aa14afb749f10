"""What each real provider refuses."""

from tests.support.rules import anthropic, bedrock, gemini, openai_chat, openai_responses

RULES = {
    "bedrock": bedrock.broken_rule,
    "anthropic": anthropic.broken_rule,
    "gemini": gemini.broken_rule,
    "openai-chat": openai_chat.broken_rule,
    "openai-responses": openai_responses.broken_rule,
}
