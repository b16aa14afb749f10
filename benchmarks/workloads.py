"""The traffic that is timed, and the target for each kind."""

from dataclasses import dataclass, replace
from random import Random

from benchmarks import content
from benchmarks.conversation import Answer, Image, Message, Part, Request, Role, Text, ToolCall, ToolResult

NAMES = ("small", "agent", "burst", "paced", "image", "image-urlsafe")

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
IMAGE_BYTES = 3 * 2**20  # 4 MB once in base64.


@dataclass(frozen=True)
class Workload:
    name: str
    request: Request
    answer: Answer
    concurrency: int
    target: float  # The least that SMG's CPU time divided by Dragoman's may be.
    event_gap: float = 0  # Seconds between stream events; with none, the stream is written at once.
    only_client: str | None = None  # For traffic that Dragoman's other clients cannot send.


def build_workloads(seed: int) -> dict[str, Workload]:
    random = Random(seed)
    small, agent = _small_request(random), agent_request(random)
    streamed = replace(small, stream=True)
    question = Text(content.sentence(random))
    image = random_image(random)
    standard = Request([Message("user", [question, image])])
    url_safe = Request([Message("user", [question, replace(image, url_safe=True)])])

    def answer(pieces: int, input_tokens: int) -> Answer:
        return Answer([f" {word}" for word in content.words(random, pieces)], input_tokens)

    workloads = [
        Workload("small", small, answer(50, 220), concurrency=16, target=0.5),
        Workload("agent", agent, answer(50, 50_000), concurrency=8, target=2),
        Workload("burst", streamed, answer(200, 220), concurrency=8, target=2),
        Workload("paced", streamed, answer(200, 220), concurrency=64, target=0.65, event_gap=0.004),
        Workload("image", standard, answer(50, 1100), concurrency=2, target=4),
        Workload("image-urlsafe", url_safe, answer(50, 1100), concurrency=2, target=4, only_client="gemini"),
    ]
    return {workload.name: workload for workload in workloads}


def random_image(random: Random, size: int = IMAGE_BYTES) -> Image:
    return Image("image/png", _PNG_SIGNATURE + random.randbytes(size - len(_PNG_SIGNATURE)))


def _small_request(random: Random) -> Request:
    return Request([_said("system", random, 250), _said("user", random, 600)])


def agent_request(random: Random, scale: int = 1) -> Request:
    """A coding agent's turn: 100 messages and 25 tools, in about 200 KB. `scale` lengthens it."""
    tools = content.tools(random, 25)
    messages = [_said("system", random, 8000), _said("user", random, 600)]
    # Results vary in size but not in total, so that figures from different seeds can be compared.
    weights = [random.uniform(0.1, 1) ** 2 for _ in range(48 * scale)]
    for step, weight in enumerate(weights):
        if step == len(weights) // 2:
            messages += [_said("assistant", random, 600), _said("user", random, 300)]
        tool, call_id = random.choice(tools), f"call_{random.randbytes(12).hex()}"
        remark: list[Part] = [Text(content.sentence(random))] if step % 3 == 0 else []
        call = ToolCall(tool.name, content.arguments(random, tool.schema), call_id)
        output = content.source_code(random, round(142_000 * scale * weight / sum(weights)))
        messages += [
            Message("assistant", [*remark, call]),
            Message("tool", [ToolResult(tool.name, output, call_id)]),
        ]
    return Request(messages, tools)


def _said(role: Role, random: Random, length: int) -> Message:
    return Message(role, [Text(content.prose(random, length))])
