"""Which providers are switched on, and where they are."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from dragoman.catalog.clouds import locate
from dragoman.catalog.config import Config, ConfigError, ProviderConfig, nearest, setting
from dragoman.catalog.presets import Preset, presets

LOCAL = "local"
OUR_KEY_PREFIX = "dg_"

_FIRST_WITH_RESPONSES = "2025-03-01"  # Of Azure's dated API versions.
_PRINTABLE = re.compile(r"[ -~]*")


class Provider(Struct, frozen=True):
    name: str
    preset_name: str | None
    preset: Preset
    base_url: str
    api_key: str | None
    config: ProviderConfig
    credential: int = 0  # Which of its keys `api_key` is.

    @property
    def zero_retention(self) -> bool:
        return self.config.zero_retention or self.name == LOCAL

    def with_each_key(self) -> "list[Provider]":
        keys = enumerate(self.config.api_keys)
        return [replace(self, api_key=key, credential=at) for at, key in keys] or [self]

    @property
    def dialect(self) -> str:
        return self.preset.dialect

    @property
    def dialects(self) -> tuple[str, ...]:
        """All that it may be spoken to in. A proxy at another address may have only the usual one."""
        preset, config = self.preset, self.config
        if config.also_speaks is not None:
            return (self.dialect, *config.also_speaks)
        moved = preset.base_url and self.base_url != preset.base_url
        return (self.dialect,) if moved or config.dialect else (self.dialect, *preset.also_speaks)

    def can_turn_to(self, dialect: str) -> bool:
        """Whether a request may be moved there unasked."""
        recent = (self.config.api_version or _FIRST_WITH_RESPONSES) >= _FIRST_WITH_RESPONSES
        return recent and dialect != self.dialect and dialect in self.dialects

    def speaking(self, dialect: str | None) -> "Provider":
        """Itself in that dialect, if it has it."""
        if dialect not in self.dialects[1:]:
            return self
        return replace(self, preset=replace(self.preset, dialect=dialect))

    def __repr__(self) -> str:
        return f"Provider({self.name!r})"  # Keeps the key out of logs.


def configured_providers(config: Config, environment: Mapping[str, str]) -> dict[str, Provider]:
    implied = {
        name: ProviderConfig()
        for name, preset in presets().providers.items()
        if name == LOCAL or (_key_from(preset, environment) and not preset.needs_address)
    }
    return {name: _provider(name, own, environment) for name, own in (implied | config.providers).items()}


def _key_from(preset: Preset, environment: Mapping[str, str]) -> str | None:
    # Users put the gateway's own keys in these variables for their clients.
    keys = (environment.get(variable, "").strip() for variable in preset.key_variables)
    return next((key for key in keys if key and not key.startswith(OUR_KEY_PREFIX)), None)


def _provider(name: str, config: ProviderConfig, environment: Mapping[str, str]) -> Provider:
    path = setting("providers", name)
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise ConfigError(f"{path}: a provider's name may hold only letters, digits, `_`, `.` and `-`")
    if name == LOCAL and (config.base_url or config.dialect or config.preset or config.also_speaks):
        raise ConfigError(f"{path}: this name belongs to the embedded engine; choose another")
    preset_name, preset = _preset(name, config, path)
    # A provider without a preset is taken at the operator's word.
    if config.batch_api and (preset.batch_discount is None if preset_name else preset.dialect == "bedrock"):
        raise ConfigError(f"{path}.batch_api: {preset.title} has no batch API that the gateway can use")
    base_url = (config.base_url or preset.base_url).rstrip("/")
    # A key from the environment goes to another address only if the config says so.
    inherits_key = base_url == preset.base_url or name == preset_name
    if config.api_key and config.api_keys:
        raise ConfigError(f"{path}.api_keys: set either api_key or api_keys")
    api_key = (
        config.api_key
        or next(iter(config.api_keys), None)
        or (_key_from(preset, environment) if inherits_key else None)
    )
    config = locate(preset.cloud, config, bool(api_key), environment, path)
    base_url = (config.base_url or base_url).rstrip("/")
    if name != LOCAL:
        _check_url(base_url, f"{path}.base_url")
    if not api_key and preset.key_variables and base_url == preset.base_url:
        raise ConfigError(f"{path}.api_key: set it, or the environment variable {preset.key_variables[0]}")
    for field, text in (
        ("api_key", api_key or ""),
        ("api_keys", "".join(config.api_keys)),
        ("headers", "".join([*config.headers, *config.headers.values()])),
    ):
        if not _PRINTABLE.fullmatch(text):
            raise ConfigError(f"{path}.{field}: holds a character that cannot go in an HTTP header")
    return Provider(name, preset_name, preset, base_url, api_key, config)


def _preset(name: str, config: ProviderConfig, path: str) -> tuple[str | None, Preset]:
    known = presets()
    dialect = config.dialect and config.dialect.lower()
    for field, each in (("dialect", dialect), *(("also_speaks", each) for each in config.also_speaks or ())):
        if each is not None and each not in known.dialects:
            raise ConfigError(f"{path}.{field}: unknown dialect {each!r}; {nearest(each, known.dialects)}")
    preset_name = (config.preset or name).lower()
    preset = known.providers.get(preset_name) if preset_name != LOCAL or name == LOCAL else None
    if preset and dialect in (None, preset.dialect):
        return preset_name, preset
    if preset and dialect in preset.also_speaks:
        return preset_name, replace(preset, dialect=dialect)
    if config.preset and preset:
        raise ConfigError(f"{path}.dialect: the preset {preset_name} speaks {preset.dialect}")
    if config.preset:
        raise ConfigError(f"{path}.preset: unknown preset; {nearest(preset_name, known.providers)}")
    if not dialect:
        raise ConfigError(
            f"{path}.dialect: required, as no preset has this name; {nearest(name, known.providers)}"
        )
    return None, Preset(name, dialect, prices=preset.prices if preset else "")


def _check_url(url: str, path: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url:
        raise ConfigError(f"{path}: expected an address that starts with http:// or https://")
    if parts.username or parts.query or parts.fragment:
        raise ConfigError(f"{path}: must hold no credentials or query; use api_key or headers")
