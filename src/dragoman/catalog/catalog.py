"""From the name in a request to the models that may serve it."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from dragoman.catalog.config import (
    Choice,
    Config,
    ConfigError,
    ModelConfig,
    RouteConfig,
    Rule,
    nearest,
    setting,
)
from dragoman.catalog.media_prices import find_media_price, with_media_price
from dragoman.catalog.presets import build_profile, matches, presets
from dragoman.catalog.price_list import BatchPricing, Pricing, find_listing, has_own_rates, listed_models
from dragoman.catalog.prices import FREE
from dragoman.catalog.providers import LOCAL, Provider, configured_providers
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.generated import Medium
from dragoman.core.models import ModelCard
from dragoman.core.profiles import Profile
from dragoman.core.requests import BaseRequest, Request

MAX_MODEL_NAME = 256

_EMBEDDED = {
    "local/chat": ModelConfig(
        source="ibm-granite/granite-4.0-350m",
        base_model="granite-4.0-350m",
        context_window=32768,
        max_output_tokens=32768,
        lacks=("reasoning",),
    ),
    "local/embed": ModelConfig(
        source="sentence-transformers/all-MiniLM-L6-v2", embedding=True, context_window=512
    ),
}
_ONE_MODEL = RouteConfig(models=("",))
_DEFAULT_ROUTES = {name: RouteConfig(models=("local/chat",)) for name in ("default", "aqa")}


class Target(Struct, frozen=True, dict=True):
    """One model at one provider."""

    name: str
    provider: Provider
    model: str  # As the provider knows it.
    profile: Profile
    pricing: Pricing
    config: ModelConfig
    title: str
    description: str | None
    deprecated: bool
    sibling: "Callable[[str], Target]"  # Another model at this provider, by the provider's name for it.
    for_tools: "Target | None" = None  # Itself in its profile's `tools_dialect`.

    def suited_to(self, request: BaseRequest) -> "Target":
        other, profile = self.for_tools, self.profile
        if other is None or not isinstance(request, Request):
            return self
        if request.tools and profile.tools_need_no_reasoning and profile.will_reason(request.reasoning):
            return other
        kinds = {tool.kind for tool in request.hosted_tools if tool.dialect != self.provider.dialect}
        return other if kinds and kinds & (other.profile.has - profile.has) else self

    @cached_property
    def with_each_key(self) -> "list[Target]":
        return [replace(self, provider=provider) for provider in self.provider.with_each_key()]

    @cached_property
    def at_batch_rate(self) -> "Target":
        discounts = self.provider.config.batch_discount, self.provider.preset.batch_discount
        pricing = BatchPricing(self.pricing, *discounts)
        return replace(self, pricing=pricing, sibling=lambda model: self.sibling(model).at_batch_rate)

    @property
    def embedding(self) -> bool:
        name = self.config.base_model or self.model
        return "embed" in name.lower() if self.config.embedding is None else self.config.embedding

    @property
    def medium(self) -> Medium | None:
        """What it generates in the place of text."""
        if self.config.per_video_second is not None:
            return "video"
        by_image = self.config.per_image is not None and self.config.output_per_million is None
        return "image" if by_image else self.profile.medium


class Route(Struct, frozen=True):
    """A route of the config, a policy, or one model."""

    name: str | None  # None when the request named a model.
    targets: tuple[Target, ...]
    config: RouteConfig = _ONE_MODEL
    id: str | None = None
    weights: tuple[float, ...] = ()
    rules: "tuple[tuple[Rule, Route], ...]" = ()


def _choice_of(rule: Rule) -> dict[str, Any]:
    return {name: getattr(rule, name) for name in Choice.__struct_fields__}


class Catalog:
    def __init__(self, config: Config, environment: Mapping[str, str]) -> None:
        self.providers = configured_providers(config, environment)
        self.warnings: list[str] = []
        self._models = _EMBEDDED | {name: self._checked(name, model) for name, model in config.models.items()}
        self.routes = _DEFAULT_ROUTES | config.routes
        self._routes = {name: self.check(name, route, self.warnings) for name, route in self.routes.items()}
        self.target = lru_cache(maxsize=4096)(self._target)
        self.resolve = lru_cache(maxsize=4096)(self._resolve)
        if config.safety.model is not None:
            self._check_rater(config.safety.model)

    def _check_rater(self, name: str) -> None:
        try:
            targets = self.resolve(name).targets
        except GatewayError as error:
            raise ConfigError(f"safety.model: {error.message}") from None
        if any(target.embedding for target in targets):
            raise ConfigError("safety.model: expected a moderation or chat model, not an embedding model")

    def _checked(self, name: str, model: ModelConfig) -> ModelConfig:
        path = setting("models", name)
        provider, _, rest = name.partition("/")
        if not rest:
            raise ConfigError(f'{path}: expected a name of the form "provider/model"')
        self._check_provider(provider, path)
        if provider != LOCAL:
            if model.source:
                raise ConfigError(f"{path}.source: only models under local/ have a source")
            return model
        if model.source:
            return replace(model, embedding=bool(model.embedding or name == "local/embed"))
        if name not in _EMBEDDED:
            raise ConfigError(f"{path}.source: required; give a GGUF file or a Hugging Face repository")
        given = {field: value for field, value in asdict(model).items() if value not in (None, (), {})}
        return replace(_EMBEDDED[name], **given)

    def _check_provider(self, provider: str, path: str) -> None:
        known = self.providers.keys() | presets().providers.keys()
        if provider not in known:
            raise ConfigError(f"{path}: unknown provider {provider!r}; {nearest(provider, known)}")

    def check(self, name: str, route: RouteConfig, warnings: list[str]) -> list[str]:
        """Raises unless every model that a route names exists. Returns those outside its rules."""
        for rule in route.rules:
            self._members(name, rule, (), warnings)
        return list(self._members(name, route, (), warnings))

    def _members(
        self, name: str, choice: Choice, within: tuple[str, ...], warnings: list[str]
    ) -> dict[str, float]:
        """The models as `provider/model`, with any route among them spelled out, and their weights."""
        path = setting("routes", name)
        members: dict[str, float] = {}
        for member, weight in zip(choice.models, choice.weights or [1.0] * len(choice.models), strict=True):
            provider = member.partition("/")[0]
            if member in self.routes and member != name:
                if member in within:
                    raise ConfigError(f"{path}: leads back to itself through {member!r}")
                found = list(self._members(member, self.routes[member], (*within, name), warnings))
            elif len(found := self._providers_of(member)) != 1:
                if "/" not in member or provider in self.providers:
                    raise ConfigError(
                        f'{path}: no single model is named {member!r}; write it as "provider/model"'
                    )
                self._check_provider(provider, path)
                warnings.append(f"{path}: skipping {member}, as the provider {provider} is not switched on")
                continue
            for at, model in enumerate(found):  # An inner route's later models are only its fallbacks.
                members[model] = members.get(model, 0) + (0 if at else weight)
        if not members:
            raise ConfigError(f"{path}: none of its providers is switched on; set their keys")
        return members

    def compile(
        self, name: str, route: RouteConfig, dialect: str | None, route_id: str | None = None
    ) -> Route:
        [first, *others] = route.models
        if not others and first in self.routes and first != name:  # Another name for that route.
            inner = self.routes[first]
            own = {key: value for key, value in asdict(route).items() if value != getattr(_ONE_MODEL, key)}
            route = replace(inner, **{**own, "models": inner.models})
            return replace(self.compile(first, route, dialect), name=name, id=route_id or name)
        members = self._members(name, route, (), [])
        rules = tuple(
            (rule, self.compile(name, replace(route, rules=(), **_choice_of(rule)), dialect, route_id))
            for rule in route.rules
        )
        targets = tuple(self.target(member, dialect) for member in members)
        return Route(name, targets, route, route_id or name, tuple(members.values()), rules)

    def _providers_of(self, name: str) -> list[str]:
        """The full names that a name could stand for."""
        if self._is_full_name(name):
            return [name]
        return [
            f"{provider.name}/{name}"
            for provider in self.providers.values()
            if (f"{provider.name}/{name}" in self._models and provider.name != LOCAL)
            or (matches(name, provider.preset.serves) and find_listing(provider.preset.prices, name))
            or find_media_price(provider.preset, name)
        ]

    def _is_full_name(self, name: str) -> bool:
        provider, _, model = name.partition("/")
        return name in self._models if provider == LOCAL else provider in self.providers and bool(model)

    def _resolve(self, name: str, dialect: str | None = None) -> Route:
        """A provider that speaks several dialects is given the client's own, where it has that."""
        if len(name) > MAX_MODEL_NAME or not name.isprintable():
            raise GatewayError(Fault.UNKNOWN_MODEL, f"No model is named {name[:80]!r}", field="model")
        route = name if name in self._routes else None
        if route is None and not self._is_full_name(name):
            patterns = [pattern for pattern in self._routes if fnmatchcase(name, pattern)]
            route = max(patterns, key=len, default=None)
        if route is not None:
            return self.compile(route, self.routes[route], dialect)
        found = self._providers_of(name)
        if len(found) != 1:
            raise GatewayError(Fault.UNKNOWN_MODEL, self._unknown(name, found), field="model")
        return Route(None, (self.target(found[0], dialect),))

    def _unknown(self, name: str, found: list[str]) -> str:
        if found:
            return f"Several providers serve {name!r}. Name one of: {', '.join(found)}"
        provider = name.partition("/")[0]
        if "/" in name and provider not in self.providers and (preset := presets().providers.get(provider)):
            by_key = preset.key_variables and not preset.needs_address
            switch = f"set {preset.key_variables[0]}" if by_key else f"add [providers.{provider}]"
            return f"No model is named {name!r}: the provider {provider} is not switched on ({switch})"
        known = {card.name: card.name for card in self.cards}
        known = {full.partition("/")[2]: full for full in known if "/" in full} | known
        close = dict.fromkeys(known[match] for match in get_close_matches(name.lower(), known, n=3))
        hint = f"Did you mean {', '.join(close)}?" if close else "The model list shows what is available."
        return f"No model is named {name!r}. {hint}"

    def _target(self, name: str, dialect: str | None = None) -> Target:
        provider_name, _, model = name.partition("/")
        provider, config = self.providers[provider_name], self._models.get(name, ModelConfig())
        known_as = config.base_model or model
        only_dialect = presets().only_dialect(provider.preset_name, known_as)
        provider = provider.speaking(only_dialect or dialect)
        listing = find_listing(provider.preset.prices, known_as)
        config = with_media_price(config, provider.preset, known_as)
        layers = presets().layers(provider.dialect, provider.preset_name, known_as)
        # Where one provider serves several makers' models, each verifies only its own signatures.
        issuer = "/".join([provider.name, *[layer["issuer"] for layer in layers if "issuer" in layer][-1:]])
        limits = {
            "context_window": config.context_window or (listing and listing.context_window),
            "max_output_tokens": config.max_output_tokens,
        }
        profile = build_profile(
            [
                *layers,
                {"has": provider.config.has, "lacks": provider.config.lacks, "issuer": issuer},
                {
                    "has": config.has,
                    "lacks": config.lacks,
                    **{key: size for key, size in limits.items() if size},
                },
                {"states_cost": False} if has_own_rates(config) else {},
            ]
        )
        if config.cache_storage_per_million is None and listing:
            config = replace(config, cache_storage_per_million=profile.cache_storage_per_million)
        factor = 1.0 if provider.config.location in (None, "global") else profile.regional_factor
        can_turn = not only_dialect and provider.can_turn_to(profile.tools_dialect)
        return Target(
            name=name,
            provider=provider,
            model=model,
            profile=profile,
            pricing=Pricing(
                listing, config, FREE if provider_name == LOCAL else None, factor, profile.tier_factors
            ),
            config=config,
            title=(listing and listing.name) or config.source or model,
            description=listing.description if listing else None,
            deprecated=bool(listing and listing.deprecated),
            sibling=lambda other: self.target(f"{provider_name}/{other}", dialect),
            for_tools=self._target(name, profile.tools_dialect) if can_turn else None,
        )

    @cached_property
    def cards(self) -> list[ModelCard]:
        """The routes, the models that the config names, and the listed models of configured providers."""
        names = {name for name in self._models if self._is_full_name(name)}
        names.update(member for members in self._routes.values() for member in members)
        for provider in self.providers.values():
            preset = provider.preset
            names.update(
                f"{provider.name}/{preset.model_prefix}{listing.id}"
                for listing in listed_models(preset.prices)
                if matches(listing.id, preset.serves) and listing.is_match(preset.model_prefix + listing.id)
            )
        names.update(name for name in self._routes if not set(name) & set("*?["))
        return [self.card(name) for name in sorted(names)]

    def card(self, name: str, route: Route | None = None) -> ModelCard:
        """A route is described by its first model."""
        route = route or self.resolve(name)
        target = route.targets[0]
        price = target.pricing.at()
        return ModelCard(
            name=name,
            provider=target.provider.name,
            display_name=name if route.name else target.title,
            version=target.model,
            description=route.config.description
            or f"Route to {', '.join(each.name for each in route.targets)}"
            if route.name
            else target.description,
            embedding=target.embedding,
            medium=target.medium,
            deprecated=target.deprecated,
            zero_retention=all(each.provider.zero_retention for each in route.targets),
            profile=target.profile,
            input_per_million=price.per_million("input") if price else None,
            output_per_million=price.per_million("output") if price else None,
        )
