"""Clouds: a dialect that is already known, behind other paths and other credentials."""

from dragoman.catalog.providers import Provider
from dragoman.dialects.common.sides import ProviderSide
from dragoman.providers.clouds import azure, vertex
from dragoman.providers.clouds.aws import AwsRemote
from dragoman.providers.clouds.google import GoogleRemote
from dragoman.providers.remote import Remote
from dragoman.providers.transport import Transport

_SIDES = {"azure": azure.side_at, "vertex": vertex.side_at}
_REMOTES: dict[str, type[Remote]] = {"aws": AwsRemote, "vertex": GoogleRemote}


def side_at(provider: Provider, side: ProviderSide) -> ProviderSide:
    """The dialect as this provider speaks it. No I/O."""
    adapt = _SIDES.get(provider.preset.cloud)
    return adapt(provider, side) if adapt else side


def remote_for(provider: Provider, side: ProviderSide, transport: Transport) -> Remote:
    kind = Remote if provider.api_key else _REMOTES.get(provider.preset.cloud, Remote)
    return kind(provider, side_at(provider, side), transport)
