"""UsageMetadata, both ways. Its prompt count includes the cache; its candidate count excludes thoughts."""

from typing import Any

from dragoman.core.usage import Modalities, Usage
from dragoman.dialects.gemini import wire

_TIERS = {"default": "standard", "standard": "standard", "flex": "flex", "priority": "priority"}
_VERTEX_TIERS = {"ON_DEMAND": "standard", "ON_DEMAND_FLEX": "flex", "ON_DEMAND_PRIORITY": "priority"}


def read_usage(metadata: wire.UsageMetadata) -> Usage:
    usage = Usage(
        input=max(metadata.promptTokenCount - metadata.cachedContentTokenCount, 0),
        output=metadata.candidatesTokenCount,
        cache_read=metadata.cachedContentTokenCount,
        reasoning=metadata.thoughtsTokenCount,
        tool_prompt=metadata.toolUsePromptTokenCount,
        prompt_modalities=read_modalities(metadata.promptTokensDetails or metadata.promptTokenDetails),
        cache_modalities=read_modalities(metadata.cacheTokensDetails),
        output_modalities=read_modalities(metadata.candidatesTokensDetails),
        tool_modalities=read_modalities(metadata.toolUsePromptTokensDetails),
        service_tier=metadata.serviceTier or _VERTEX_TIERS.get(metadata.trafficType or ""),
    )
    usage.unlisted_input = max(metadata.totalTokenCount - usage.total, 0)
    return usage


def read_modalities(counts: list[wire.ModalityCount] | None) -> Modalities | None:
    if not counts:
        return None
    modalities: Modalities = {}
    for count in counts:
        name = count.modality.lower()
        modalities[name] = modalities.get(name, 0) + count.tokenCount
    return modalities


def write_modalities(modalities: Modalities | None) -> list[dict[str, Any]] | None:
    if not modalities:
        return None
    return [{"modality": name.upper(), "tokenCount": count} for name, count in modalities.items()]


def write_usage(usage: Usage) -> dict[str, Any]:
    metadata = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output,
        "thoughtsTokenCount": usage.reasoning,
        "toolUsePromptTokenCount": usage.tool_prompt,
        "totalTokenCount": usage.total,
        "promptTokensDetails": write_modalities(usage.prompt_modalities),
        "cacheTokensDetails": write_modalities(usage.cache_modalities),
        "candidatesTokensDetails": write_modalities(usage.output_modalities),
        "toolUsePromptTokensDetails": write_modalities(usage.tool_modalities),
        "serviceTier": _TIERS.get(usage.service_tier or ""),
    }
    return {key: value for key, value in metadata.items() if value}
