"""What each real provider refuses."""

from tests.support.rules import anthropic

RULES = {"anthropic": anthropic.broken_rule}
