"""A model as the model lists describe it."""

from msgspec import Struct

from dragoman.core.generated import Medium
from dragoman.core.profiles import Profile


class ModelCard(Struct, frozen=True, kw_only=True):
    name: str  # A route, or `provider/model`.
    provider: str
    display_name: str
    version: str  # The name that the provider knows it by.
    description: str | None = None
    embedding: bool = False
    medium: Medium | None = None
    deprecated: bool = False
    zero_retention: bool = False
    profile: Profile
    input_per_million: float | None = None
    output_per_million: float | None = None
