"""Token counts, in buckets that do not overlap."""

from collections import Counter

from msgspec import Struct

from dragoman.core.messages import Extras

Modalities = dict[str, int]  # "text", "image", "audio", "video" or "document" -> tokens
SILENT = "-silent"  # Ends the tier of a video that has no audio, after its resolution.


class Usage(Struct, gc=False, omit_defaults=True):
    input: int = 0  # Neither read from a cache nor written to one.
    output: int = 0  # Without reasoning.
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0
    tool_prompt: int = 0  # What hosted tools fed to the model.
    # Some providers' totals exceed the sum of their counts. They bill the difference too.
    unlisted_input: int = 0
    unlisted_output: int = 0
    # Breakdowns of the buckets above. That of the prompt includes cached tokens.
    prompt_modalities: Modalities | None = None
    cache_modalities: Modalities | None = None
    output_modalities: Modalities | None = None
    tool_modalities: Modalities | None = None
    # What is billed by the unit or by time.
    searches: int = 0
    images: int = 0
    video_seconds: int = 0
    cache_token_seconds: int = 0
    service_tier: str | None = None
    # What is billed in the place of the counts above, where the provider does not bill those as one.
    charges: "tuple[Charge, ...] | None" = None
    stated_cost: int | None = None  # Billionths of a dollar, if the provider says what the call cost.

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    @property
    def completion(self) -> int:
        return self.output + self.reasoning

    @property
    def billed_input(self) -> int:
        cached = self.cache_read + self.cache_write + self.cache_write_1h
        return self.input + cached + self.tool_prompt + self.unlisted_input

    @property
    def billed_output(self) -> int:
        return self.output + self.reasoning + self.unlisted_output

    @property
    def total(self) -> int:
        return self.billed_input + self.billed_output

    def __add__(self, other: "Usage") -> "Usage":
        total = Usage(service_tier=self.service_tier or other.service_tier)
        for name in self.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, int) and isinstance(theirs, int):
                setattr(total, name, ours + theirs)
            elif name.endswith("_modalities") and (ours or theirs):
                setattr(total, name, dict(Counter(ours) + Counter(theirs)))
        if self.charges is not None or other.charges is not None:
            total.charges = self.itemised() + other.itemised()
        return total

    def itemised(self) -> "tuple[Charge, ...]":
        return (Charge(self),) if self.charges is None else self.charges


class Charge(Struct, gc=False):
    usage: Usage
    model: str | None = None  # Another of the provider's, which did this part of the work.
    regional: bool = False  # The provider kept the work within one region.


def add_usage(usages: list[Usage | None]) -> Usage | None:
    """The sum, which is unknown if any term is."""
    known = [usage for usage in usages if usage is not None]
    return sum(known[1:], known[0]) if known and len(known) == len(usages) else None


class TokenCount(Struct, gc=False):
    total: int
    extras: Extras | None = None
    modalities: Modalities | None = None
    cached: Modalities | None = None
