"""What a provider would be sent, without calling anything."""

from msgspec import Struct

from dragoman.accounts.directory import Directory
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError
from dragoman.core.losses import Losses
from dragoman.core.requests import Request
from dragoman.dialects.common.sides import Outgoing
from dragoman.gateway.blame import attribute
from dragoman.gateway.pipeline import PROVIDER_SIDES
from dragoman.gateway.planning import Planner
from dragoman.providers.clouds import side_at


class Preview(Struct):
    outgoing: Outgoing | None
    losses: Losses
    refusal: GatewayError | None = None


async def preview(request: Request, target: Target) -> Preview:
    directory, call = Directory(), Call(request.dialect)
    try:
        plan = await Planner().plan(request, target, Tab(directory, directory.admin, call))
        write = side_at(target.provider, PROVIDER_SIDES[target.provider.dialect]).write_request
        return Preview(write(plan.request, target.model, target.profile, call.losses), call.losses)
    except GatewayError as error:
        return Preview(None, call.losses, attribute(error, target))
