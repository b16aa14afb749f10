"""One entry of LiteLLM's model_list, as a provider's settings and a model's."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from dragoman.catalog.presets import matches, presets
from dragoman.cli.litellm.knowledge import Vendor, knowledge
from dragoman.cli.litellm.reading import Section

Table = dict[str, Any]

_MODES = (
    None,
    "chat",
    "completion",
    "responses",
    "embedding",
    "image_generation",
    "video_generation",
    "moderation",
)
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/?]+).*")
_LONG_PRICE = re.compile(r"(.+)_above_(\d+)k_tokens")


class Unconvertible(Exception):
    """Says why an entry is left out."""


@dataclass
class Deployment:
    group: str
    params: Section
    provider: Table
    provider_name: str  # As wished for, until it is settled.
    model: str
    settings: Table

    @property
    def member(self) -> str:
        return f"{self.provider_name}/{self.model}"


def read_deployment(
    entry: Section, params: Section, info: Section, credentials: dict[str, Section], timeout: float | None
) -> Deployment:
    group, model = entry.text("model_name"), params.text("model")
    if not group or not model:
        raise Unconvertible("it needs a model_name and a litellm_params.model")
    if "${" in group + model:
        raise Unconvertible("its name or model comes from the environment; write it out")
    if not (group + model).isprintable():
        raise Unconvertible("its name or model holds an invisible character, which names may not")
    if (mode := info.text("mode")) not in _MODES:
        raise Unconvertible("Dragoman serves no models of this mode")
    if named := params.text("litellm_credential_name"):
        if named not in credentials:
            raise Unconvertible("its credential is not in credential_list")
        params.values = credentials[named].values | params.values
        credentials[named].dismiss()
    vendor_name, model = _vendor_of(model, params.text("custom_llm_provider"))
    vendor = knowledge().vendors[vendor_name]
    for prefix in vendor.prefixes:
        model = model.removeprefix(prefix)
    if not set(model) & set("/*"):
        model = vendor.qualifier + model
    provider = _provider(vendor, params)
    if found := _AZURE_DEPLOYMENT.search(provider.get("base_url", "")):
        provider["base_url"], model = provider["base_url"][: found.start()], found[1]
    if (
        seconds := params.number("timeout", 0.001, 86400)
        or params.number("request_timeout", 0.001, 86400)
        or timeout
    ):
        provider["timeout"] = seconds
    settings = _prices(info) | _prices(params) | _facts(info, params)
    if mode == "embedding":
        settings["embedding"] = True
    name = provider.get("preset") or (
        _named_after(provider["base_url"]) if vendor.any_server else vendor_name
    )
    return Deployment(group, params, provider, name, model, settings)


def _vendor_of(model: str, stated: str | None) -> tuple[str, str]:
    known = knowledge()
    prefix, slash, rest = model.partition("/")
    if stated:
        prefix, rest = stated, model.removeprefix(f"{stated}/")
    elif model == "*":
        raise Unconvertible("no entry is needed, as `provider/model` reaches any provider whose key is set")
    elif not slash:
        prefix, rest = (
            next((name for name, each in known.vendors.items() if matches(model, each.bare)), ""),
            model,
        )
    name = known.synonyms.get(prefix.lower(), prefix.lower())
    if name not in known.vendors:
        problem = f"Dragoman has no provider like {prefix}" if prefix else "its model names no provider"
        raise Unconvertible(
            f"{problem}; if it has an OpenAI-compatible API, write openai/MODEL with an api_base"
        )
    return name, rest


def _provider(vendor: Vendor, params: Section) -> Table:
    source = params.source

    def from_file(variable: str | None) -> str | None:
        return source.variable(variable) if variable and variable in source.variables.values else None

    preset = presets().providers.get(vendor.preset or "")
    address = params.text("api_base", "base_url") or from_file(vendor.address_variable) or vendor.base_url
    if vendor.needs_address and not address:
        address = f"${{{vendor.address_variable}}}"
    if address:
        address = _address(address, vendor, params)
    if preset and address == preset.base_url:
        address = None
    provider: Table = {"preset": vendor.preset}
    if address and (vendor.any_server or not preset):
        same = next(
            (
                name
                for name, each in presets().providers.items()
                if each.base_url == address and each.key_variables
            ),
            None,
        )
        provider = {"preset": same} if same else {"dialect": "openai-chat"}
    key = params.text("api_key") or from_file(vendor.key_variable)
    # Our presets find their usual variable, but only at their usual address. OpenAI's key goes to no other.
    is_found = preset and (vendor.any_server if address else vendor.key_variable in preset.key_variables)
    if not key and vendor.key_variable and not is_found:
        key = f"${{{vendor.key_variable}}}"
    elif not key and address and vendor.any_server:
        params.note("api_key", f"none is set, so none is sent; LiteLLM would send {vendor.key_variable}")
    provider |= {"base_url": address, "api_key": key}
    for ours, theirs in vendor.settings.items():
        provider[ours] = params.text(*theirs) or from_file(vendor.variables.get(ours)) or provider.get(ours)
    if "project" in provider:  # Our own defaults differ from LiteLLM's.
        provider["project"] = provider["project"] or f"${{{vendor.variables['project']}}}"
        provider["location"] = provider["location"] or "us-central1"
    if provider.get("api_version") in ("v1", "preview", "latest"):
        del provider["api_version"]
    headers = {"OpenAI-Organization": params.text("organization")}
    for section in (params.section("headers"), params.section("extra_headers")):
        headers |= {name: section.text(name) for name in section.values}
    provider["headers"] = {name: value for name, value in headers.items() if value}
    return {name: value for name, value in provider.items() if value}


def _address(address: str, vendor: Vendor, params: Section) -> str:
    if address.startswith("${") and vendor.suffix:
        params.note(
            "api_base", f"{vendor.suffix} is added to the variable's value, which must not end with it"
        )
    address = address.rstrip("/")
    for ending in ("/chat/completions", *vendor.endings):
        address = address.removesuffix(ending)
    return address.removesuffix(vendor.suffix) + vendor.suffix


def _named_after(address: str) -> str:
    if variable := re.match(r"\$\{(\w+?)(_API)?(_BASE)?(_URL)?}", address, re.ASCII):
        return variable[1].lower()
    try:
        words = re.findall(r"[a-z][a-z0-9-]*", urlsplit(address).hostname or "")
    except ValueError:
        words = []
    return next((word for word in words if word not in ("api", "www")), "server")


def _prices(section: Section) -> Table:
    prices: Table = {}
    for name in section.values:
        long = _LONG_PRICE.fullmatch(name)
        ours, table = knowledge().prices.get(long[1] if long else name), prices
        if ours and long:
            table = prices.setdefault("long_context", {"above_tokens": int(long[2]) * 1000})
            if table["above_tokens"] != int(long[2]) * 1000:
                continue
        scale = 10**6 if ours and ours.endswith("_per_million") else 1
        if ours and (price := section.number(name, 0, 10**6 / scale)) is not None:
            table[ours] = float(Decimal(str(price)) * scale)
    return prices


def _facts(info: Section, params: Section) -> Table:
    window = info.number("max_input_tokens", 1)
    most = info.number("max_output_tokens", 1) or info.number("max_tokens", 1)
    base = info.text("base_model") or params.text("base_model") or ""
    vendor, _, rest = base.partition("/")
    features = {ours: info.flag(theirs) for theirs, ours in knowledge().features.items()}
    facts = {
        "context_window": window and int(window),
        "max_output_tokens": most and int(most),
        "base_model": rest if vendor in knowledge().vendors else base,
        "has": [name for name, able in features.items() if able],
        "lacks": [name for name, able in features.items() if able is False],
    }
    return {name: value for name, value in facts.items() if value}
