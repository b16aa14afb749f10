"""What a provider's own tools did in earlier turns, on its way back to that provider."""

from msgspec.structs import replace

from dragoman.catalog.catalog import Target
from dragoman.core.errors import GatewayError
from dragoman.core.messages import Message, Opaque, Part, Thinking
from dragoman.dialects.common.envelopes import HOSTED_WORK, unpack_work
from dragoman.gateway.guard import Guard


def with_own_work(messages: list[Message], target: Target, guard: Guard | None) -> list[Message]:
    """The blocks that crossed to another dialect as a signature, in place of the steps shown for them."""
    wanted = (HOSTED_WORK + target.provider.dialect, target.profile.issuer)
    restored = list(messages)
    for at, message in enumerate(messages):
        found = None
        for part in message.parts:
            if (
                type(part) is Thinking
                and (signed := part.signature)
                and (signed.dialect, signed.issuer) == wanted
            ):
                found = found or {}
                found[id(part)] = unpack_work(signed, part.path)
        if found and all(work and _may_send(guard, work) for work in found.values()):
            kept = (part for part in message.parts if not (type(part) is Opaque and part.hosted))
            restored[at] = replace(
                message, parts=[each for part in kept for each in found.get(id(part), [part])]
            )
    return restored


def without_held_code(message: Message, target: Target) -> Message:
    """Code that names the provider's container can still be told as text, which points at nothing."""
    code = [
        part
        for part in message.parts
        if type(part) is Opaque and part.step and part.step.kind in ("code", "code_result")
    ]
    if not code or _may_send(Guard(target), [*code]):
        return message
    disowned: dict[int, Part] = {id(part): replace(part, dialect="") for part in code}
    return replace(message, parts=[disowned.get(id(part), part) for part in message.parts])


def _may_send(guard: Guard | None, parts: list[Part]) -> bool:
    try:
        if guard:
            guard.check_messages([Message("assistant", parts)])
    except GatewayError:
        return False
    return True
