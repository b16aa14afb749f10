"""Reading the config file, with errors that name the setting."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from dragoman.catalog.config import (
    Axis,
    Config,
    ConfigError,
    LogFormat,
    LongContextConfig,
    ModelConfig,
    Operator,
    ProviderConfig,
    RatesConfig,
    RouteConfig,
    Rule,
    Strategy,
    nearest,
    setting,
)
from dragoman.core.profiles import Feature

T = TypeVar("T", bound=Struct)

_VARIABLE = re.compile(r"\$\{(\w+)\}")

_CHOICES: dict[str, Any] = {"strategy": Strategy, "axis": Axis, "op": Operator, "log_format": LogFormat}


def load_config(path: Path | None, environment: Mapping[str, str], only: Collection[str] = ()) -> Config:
    if path is None:
        return Config()
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"), environment, only)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8 text; save it as UTF-8") from None


def variables_named_in(path: Path | None) -> list[str]:
    return _VARIABLE.findall(path.read_text("utf-8", "replace")) if path and path.is_file() else []


def parse_config(text: str, environment: Mapping[str, str], only: Collection[str] = ()) -> Config:
    """With `only`, the other sections keep their defaults."""
    try:
        whole = tomllib.loads(text)
        document = _expand({name: whole[name] for name in only or whole if name in whole}, "", environment)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; it has no-break spaces or curly quotes" if re.search("[\xa0“”‘’]", text) else ""
        raise ConfigError(f"is not valid TOML: {error}{hint}") from None
    _check_names(whole, Config.__struct_fields__, "")
    routes = {name: _as_route(route) for name, route in _table(document.get("routes", {}), "routes").items()}
    named = {"providers": ProviderConfig, "models": ModelConfig, "routes": RouteConfig}
    sections: dict[str, Any] = {
        field.name: _convert_each(table, named[field.name], field.name)
        if field.name in named
        else _convert(table, field.type, field.name)
        for field in msgspec.structs.fields(Config)
        if (table := (document | {"routes": routes}).get(field.name)) is not None
    }
    return Config(**sections)


def _as_route(route: Any) -> Any:
    return route if isinstance(route, dict) else {"models": [route] if isinstance(route, str) else route}


def _with_plain_choices(table: dict[str, Any]) -> dict[str, Any]:
    return table | {
        name: re.sub("[ -]", "_", word.lower())
        for name in _CHOICES
        if isinstance(word := table.get(name), str)
    }


def _expand(value: Any, path: str, environment: Mapping[str, str]) -> Any:
    def substitute(match: re.Match[str]) -> str:
        if not environment.get(match[1], "").strip():
            raise ConfigError(f"{path}: the environment variable {match[1]} is not set")
        return environment[match[1]].strip()

    if isinstance(value, dict):
        return {key: _expand(item, setting(path, key), environment) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, path, environment) for item in value]
    return _VARIABLE.sub(substitute, value).strip() if isinstance(value, str) else value


def _table(value: Any, path: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{path}: expected a table, such as [{path}]")
    return value


def _check_names(table: dict[str, Any], known: Collection[str], path: str) -> None:
    for name in table:
        if name not in known:
            raise ConfigError(f"{setting(path, name)}: unknown setting; {nearest(name, known)}")


def _convert_each(tables: Any, kind: type[T], path: str) -> dict[str, T]:
    return {name: _convert(table, kind, setting(path, name)) for name, table in _table(tables, path).items()}


def _convert(table: Any, kind: type[T], path: str) -> T:
    _check_names(_table(table, path), kind.__struct_fields__, path)
    if "long_context" in table:
        _convert(table["long_context"], LongContextConfig, f"{path}.long_context")
    for at, rule in enumerate(table["rules"] if isinstance(table.get("rules"), list) else ()):
        _convert(rule, Rule, f"{path}.rules[{at}]")
    _convert_each(table.get("tiers", {}), RatesConfig, f"{path}.tiers")
    try:
        converted = msgspec.convert(_with_plain_choices(table), kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$")
        problem = problem.replace(" | null", "")
        if choices := _CHOICES.get(field.rstrip("`").rpartition(".")[2]):
            problem = f"expected one of {', '.join(get_args(choices))}"
        raise ConfigError(f"{path}{field.rstrip('`')}: {problem[0].lower()}{problem[1:]}") from None
    for field in ("has", "lacks"):
        for feature in getattr(converted, field, ()):
            if feature not in get_args(Feature):
                hint = nearest(feature, get_args(Feature))
                raise ConfigError(f"{path}.{field}: unknown feature {feature!r}; {hint}")
    return converted
