"""From a LiteLLM config to ours, with a note on everything that was left out or changed."""

import re
from itertools import count
from pathlib import Path

import tomli_w

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import ConfigError
from dragoman.catalog.config_file import parse_config
from dragoman.catalog.presets import presets
from dragoman.cli.litellm.deployments import Deployment, Table, Unconvertible, read_deployment
from dragoman.cli.litellm.reading import Section, Source
from dragoman.cli.litellm.routes import Routes
from dragoman.cli.terminal import CommandError

_PASSING_ON = re.compile(r"(\w[\w.-]*)/\*", re.ASCII)
_CACHE_SECONDS = 600


def convert(file: Path) -> tuple[Table, list[str]]:
    source = Source(file)
    root = source.root
    if "model_list" not in root.values:
        raise CommandError(f"{file} is not a LiteLLM config: it has no model_list at its top level")
    router, settings = root.section("router_settings"), root.section("litellm_settings")
    timeout = router.number("timeout", 0.001, 86400) or settings.number("request_timeout", 0.001, 86400)
    deployments = _deployments(root, timeout)
    has_fallbacks = any("fallbacks" in name or "alias" in name for name in router.values | settings.values)
    config = _providers_and_models(deployments, has_fallbacks)
    routes = Routes(deployments, router, settings).tables()
    if settings.flag("cache"):
        seconds = settings.section("cache_params").number("ttl", 0, 10**7) or _CACHE_SECONDS
        routes = {name: route | {"cache_seconds": seconds} for name, route in routes.items()}
        settings.note(
            "cache", f"each route now keeps replies to identical requests in memory for {seconds} s"
        )
    config["routes"] = {name: route if len(route) > 1 else route["models"] for name, route in routes.items()}
    cooldown = 0 if router.flag("disable_cooldowns") else router.number("cooldown_time", 0, 3600)
    config["routing"] = {} if cooldown is None else {"cooldown": cooldown}
    megabytes = root.section("general_settings").number("max_request_size_mb", 1, 2048)
    config["server"] = {"max_body_mb": int(megabytes)} if megabytes else {}
    config["telemetry"] = {"log_format": "json"} if settings.flag("json_logs") else {}
    config = {name: table for name, table in config.items() if table}
    try:
        _try_out(config)
    except ConfigError as error:
        raise CommandError(f"{file} cannot be converted: {error}") from None
    return config, list(dict.fromkeys([*source.notes, *source.unused()]))


def _deployments(root: Section, timeout: float | None) -> list[Deployment]:
    credentials = {
        each.text("credential_name") or "": each.section("credential_values")
        for each in root.sections("credential_list")
    }
    deployments = []
    for entry in root.sections("model_list"):
        if isinstance(name := entry.values.get("model_name"), str):
            entry.path += f" ({name})"
        params, info = entry.section("litellm_params"), entry.section("model_info")
        for limit in ("rpm", "tpm"):  # Older files have these beside the parameters.
            if (value := entry.take(limit)) is not None:
                params.values.setdefault(limit, value)
        try:
            deployment = read_deployment(entry, params, info, credentials, timeout)
            models = {f"it/{deployment.model}": deployment.settings}
            _try_out({"providers": {"it": deployment.provider}, "models": models})
            deployments.append(deployment)
        except (Unconvertible, ConfigError) as error:
            entry.note("", f"left out; {str(error).removeprefix('providers.it.')}")
            for section in (entry, params, info):
                section.dismiss()
    return deployments


def _providers_and_models(deployments: list[Deployment], has_fallbacks: bool) -> Table:
    """Entries with the same address and credentials share a provider."""
    providers: Table = {}
    models: Table = {}
    routed = {each.group for each in deployments}

    def fits(each: Deployment, name: str) -> bool:
        member = f"{name}/{each.model}"
        return (
            providers.get(name, each.provider) == each.provider
            and models.get(member, each.settings) == each.settings
            and (name.lower() not in presets().providers or name == each.provider.get("preset"))
            # Among a route's members, a route's name would stand for that whole route.
            and ("*" in each.model or member not in routed or (each.group == member and not has_fallbacks))
        )

    # An entry that names its vendor's usual variable has the same key as one that names none.
    tables = [each.provider for each in deployments]
    for each in deployments:
        preset = presets().providers.get(each.provider.get("preset", ""))
        if preset and not each.provider.keys() & {"api_key", "base_url"}:
            spelled = (each.provider | {"api_key": f"${{{name}}}"} for name in preset.key_variables[:1])
            each.provider = next((table for table in spelled if table in tables), each.provider)
    # A wildcard works only through its provider's name, so it chooses first.
    for each in sorted(deployments, key=lambda each: "*" not in each.model):
        passing = _PASSING_ON.fullmatch(each.group) if each.model == "*" else None
        wish = passing[1] if passing else each.provider_name
        names = (wish if number == 1 else f"{wish}-{number}" for number in count(1))
        each.provider_name = name = next(name for name in names if fits(each, name))
        providers[name] = each.provider
        if "*" not in each.model:
            models[each.member] = each.settings
            continue
        if not passing or name != wish:
            each.params.note("model", f"a pattern cannot pass names on; clients must say {name}/MODEL")
        if each.settings:
            each.params.note(
                "model", "a pattern's prices and limits are not converted; give them for each model"
            )
    return {
        "providers": {
            name: {key: value for key, value in table.items() if (key, value) != ("preset", name)}
            for name, table in providers.items()
        },
        "models": {name: table for name, table in models.items() if table},
    }


def _try_out(config: Table) -> None:
    """Loads it as the gateway will, with stand-ins for the environment."""
    text = tomli_w.dumps(config)
    keys = [name for preset in presets().providers.values() for name in preset.key_variables]
    environment = dict.fromkeys([*keys, *re.findall(r"\$\{(\w+)}", text)], "1")
    addresses = re.sub(r'(?m)^(base_url = ")\$\{\w+}', r"\1http://stand-in", text)
    Catalog(parse_config(addresses, environment), environment)
