"""Counting a prompt's tokens, by modality."""

import asyncio

from dragoman.catalog.catalog import Target
from dragoman.core.errors import GatewayError
from dragoman.core.losses import Losses
from dragoman.core.usage import TokenCount
from dragoman.dialects.common.reader import as_provider_fault
from dragoman.dialects.common.sides import Outgoing
from dragoman.gateway.adapt import Plan
from dragoman.gateway.estimates import estimate_prompt, scaled
from dragoman.providers.remote import Remote


async def count_tokens(
    plan: Plan, outgoing: Outgoing, target: Target, remote: Remote | None, losses: Losses
) -> TokenCount:
    request = plan.request
    if remote and "count_tokens" in target.profile.has:
        data = await (await remote.send(target, outgoing)).read_all()
        try:
            count = remote.side.read_count(data)
        except GatewayError as error:
            raise as_provider_fault(error) from None
        if not (count.modalities or plan.media):
            count.modalities = {"text": count.total}
        elif not count.modalities and "count_details" in request.spelling:
            losses.emulate(request.path("count_details"))
            count.modalities = scaled(await asyncio.to_thread(estimate_prompt, request), count.total)
    else:
        losses.emulate(request.path("count"))
        estimate = (
            await asyncio.to_thread(estimate_prompt, request) if plan.media else estimate_prompt(request)
        )
        count = TokenCount(sum(estimate.values()), modalities=estimate)
    if request.cached and request.cached.cache:
        count.cached = request.cached.cache.tokens
    return count
