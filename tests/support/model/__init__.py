"""A model that follows a test's script in every provider dialect, and refuses what the real ones refuse.

It shares no code with the gateway. It is stricter than a real provider in one way: it wants every turn of
its own back with all its state, where a real one checks only the open tool loop.
"""

import base64

from tests.support.dialects import PROVIDER_KEY
from tests.support.model import anthropic, bedrock, gemini, openai_chat, openai_responses
from tests.support.rules import RULES

# Provider -> its preset, the rest of its base URL, its dialect and its model.
_PROVIDERS = {
    "gemini": ("gemini", "", gemini, "gemini-3-flash-preview"),
    "openai-chat": ("deepseek", "", openai_chat, "deepseek-v4-pro"),
    "openai-responses": ("openai", "/v1", openai_responses, "gpt-5.5"),
    "anthropic": ("anthropic", "", anthropic, "claude-sonnet-4-5"),
    "bedrock": ("bedrock", "", bedrock, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    "openrouter": ("openrouter", "/v1", openai_chat, "google/gemini-3-pro-image"),
    "new-claude": ("anthropic", "", anthropic, "claude-opus-5-6"),
    "old-claude": ("anthropic", "", anthropic, "claude-sonnet-4-0"),
    "other-deployment": ("openai", "/v1", openai_responses, "gpt-5.5"),
}
DIALECTS = tuple(_PROVIDERS)[:5]
MODELS = {name: f"scripted-{name}/{model}" for name, (*_, model) in _PROVIDERS.items()}
_ENVELOPE = base64.b64encode(b"dragoman1")


def model_config(url):
    return "".join(
        f'[providers.scripted-{name}]\npreset = "{preset}"\nbase_url = "{url}/{name}{path}"\n'
        f'dialect = "{_name(dialect)}"\napi_key = "{PROVIDER_KEY}"\n'
        f'[models."{MODELS[name]}"]\ninput_per_million = 1\noutput_per_million = 2\nper_search = 0.01\n'
        for name, (preset, path, dialect, _) in _PROVIDERS.items()
    )


def _name(dialect):
    return dialect.__name__.rpartition(".")[2].replace("_", "-")


class Model:
    """`script` is given each prompt, and returns the steps of the reply."""

    def __init__(self, script):
        self.script = script
        self.refusals = []
        self.requests = []  # The provider, body and prompt of each one that was answered.
        self._replies = []  # The provider and items of each reply.

    def __call__(self, seen):
        provider = seen.path.split("/")[1]
        dialect = _PROVIDERS[provider][2]
        if broken := RULES[_name(dialect)](seen.body):
            self.refusals.append(f"{provider}: {broken}")
            return dialect.refusal(broken)
        prompt = dialect.read(seen.body)
        if fault := self._leak(provider, seen.raw) or self._bad_state(provider, prompt):
            self.refusals.append(f"{provider}: {fault}")
            return dialect.refusal(dialect.INVALID_STATE)
        self.requests.append((provider, seen.body, prompt))
        items, reply = dialect.answer(self.script(prompt), seen)
        self._replies.append((provider, items))
        return reply

    def issued(self, provider):
        return [
            item.state
            for issuer, items in self._replies
            if issuer == provider
            for item in items
            if item.state
        ]

    def _leak(self, provider, raw):
        if _ENVELOPE in raw:
            return "the gateway's own envelope arrived"
        for issuer, items in self._replies:
            for item in items:
                # Thinking in the clear is no secret.
                if issuer != provider and item.state not in (None, item.value) and item.state.encode() in raw:
                    return f"state issued by {issuer} arrived"
        return None

    def _bad_state(self, provider, prompt):
        own = [items for issuer, items in self._replies if issuer == provider]
        for _, items in prompt.turns:
            originals = [each for each in own if _is_echo(items, each)]
            issued = [item.state for each in originals for item in each]
            if forged := [item for item in items if item.state and item.state not in issued]:
                return f"state that was not issued for this turn: {forged}"
            if originals and _skeleton(items) not in map(_skeleton, originals):
                return f"issued {_skeleton(originals[-1])}, but got back {_skeleton(items)}"
        return None

    def unstable_prefix(self):
        """Where a request does not begin as the one before it did, which would miss the provider's cache."""
        for (provider, earlier, _), (_, later, _) in zip(self.requests, self.requests[1:], strict=False):
            dialect = _PROVIDERS[provider][2]
            earlier, later = _unmarked(earlier), _unmarked(later)
            pairs = [(earlier.get(field), later.get(field)) for field in dialect.PREFIX]
            for before, after in [
                *pairs,
                *zip(earlier[dialect.HISTORY], later[dialect.HISTORY], strict=False),
            ]:
                if repr(before) != repr(after):  # The order of keys counts.
                    return f"{before} became {after}"
        return None


def _is_echo(turn, reply):
    """By its calls, or else by its text, to which code that was run may have been added."""
    calls, made = ([item.value for item in items if item.kind == "call"] for items in (turn, reply))
    text, said = ("".join(item.value for item in items if item.kind == "text") for items in (turn, reply))
    return calls == made and bool(calls or said in text)


def _skeleton(items):
    """The state and the calls, in order. Signed text may come back joined to its neighbours.

    Citations may be left out, and so may hosted tools' work once the turn is over.
    """
    optional = ("citation",) if any(item.kind == "call" for item in items) else ("citation", "hosted")
    return [
        (item.kind, None if item.kind == "text" else item.value, item.state)
        for item in items
        if (item.state and item.kind not in optional) or item.kind == "call"
    ]


def _unmarked(value, key=""):
    """Without cache marks. Claude reads a string as one text block, which a mark needs."""
    if isinstance(value, dict):
        return {key: _unmarked(each, key) for key, each in value.items() if key != "cache_control"}
    if isinstance(value, list):
        return [_unmarked(each) for each in value if not (isinstance(each, dict) and "cachePoint" in each)]
    return (
        [{"type": "text", "text": value}]
        if key in ("system", "content") and isinstance(value, str)
        else value
    )
