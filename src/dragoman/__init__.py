"""A self-hosted LLM gateway."""
