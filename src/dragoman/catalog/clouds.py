"""Where a cloud provider is: its address follows from a region, or a project and a location."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from dragoman.catalog.config import ConfigError, ProviderConfig

# A setting -> the presets that have it.
_SETTINGS = {
    "region": {"aws": "bedrock"},
    "aws_profile": {"aws": "bedrock"},
    "project": {"vertex": "vertex"},
    "location": {"vertex": "vertex"},
    "api_version": {"azure": "azure", "vertex": "vertex"},
}
# These become part of a host's name or of a path.
_LABEL = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")
_PROJECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9.:_-]{0,127}")
_AZURE_PATH = re.compile(r"(/openai(/v1)?)?/*$")


def locate(
    cloud: str, config: ProviderConfig, has_key: bool, environment: Mapping[str, str], path: str
) -> ProviderConfig:
    """The settings with their defaults, and with the address that they imply unless one is given."""
    for name, clouds in _SETTINGS.items():
        if getattr(config, name) is not None and cloud not in clouds:
            presets = " or ".join(f'preset = "{preset}"' for preset in clouds.values())
            raise ConfigError(f"{path}.{name}: only a provider with {presets} has this setting")

    def value(name: str, example: str, *variables: str, pattern: re.Pattern[str] = _LABEL) -> str | None:
        values = (getattr(config, name), *(environment.get(variable, "").strip() for variable in variables))
        found: str | None = next(filter(None, values), None)
        if found and not pattern.fullmatch(found):
            also = f" (also read from {variables[0]})" if variables else ""
            raise ConfigError(f"{path}.{name}: expected a value such as {example}{also}")
        return found

    value("api_version", "2024-10-21" if cloud == "azure" else "v1")
    if cloud == "aws":
        region = value("region", "us-east-1", "AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        address = f"https://bedrock-runtime.{region}.amazonaws.com"
        return replace(config, region=region, base_url=config.base_url or address)
    if cloud == "vertex":
        # A key alone means express mode, which has no project.
        inherited = () if has_key else ("GOOGLE_CLOUD_PROJECT",)
        project = value("project", "my-project", *inherited, pattern=_PROJECT)
        if not (project or has_key):
            raise ConfigError(
                f"{path}.project: set it or GOOGLE_CLOUD_PROJECT, or set api_key for express mode"
            )
        location = (
            value("location", "us-central1", *(("GOOGLE_CLOUD_LOCATION",) if project else ())) or "global"
        )
        return replace(
            config, project=project, location=location, base_url=config.base_url or _vertex(location)
        )
    if cloud == "azure":
        if not config.base_url:
            raise ConfigError(f"{path}.base_url: required; it looks like https://NAME.openai.azure.com")
        if "/deployments/" in config.base_url:
            raise ConfigError(f"{path}.base_url: leave the deployment out; it is the model's name")
        if not (has_key or config.headers):
            raise ConfigError(f"{path}.api_key: set it, or the environment variable AZURE_OPENAI_API_KEY")
        return replace(config, base_url=_AZURE_PATH.sub("", config.base_url, count=1))
    return config


def _vertex(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else location + '-'}aiplatform.googleapis.com"
