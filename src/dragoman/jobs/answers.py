"""Answering from given passages: one call writes the answer, and further ones weigh it."""

import asyncio

from msgspec.structs import replace

from dragoman.accounts.ledger import Ledger
from dragoman.accounts.tab import Tab
from dragoman.core.answers import Answer, AnswerRequest
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.messages import Message, Text, decoded
from dragoman.core.replies import Reply
from dragoman.gateway.judging import Judge, text_of, together
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.evidence import extract, likely_sources

MAX_SOURCES = 8
_HOPELESS = 0.1  # Below it, the model is sure that no passage supports any answer.
_STYLES = {
    "abstractive": "Answer in one short sentence, using only the passages.",
    "extractive": "Answer by copying the few words of a passage that answer it, exactly, and nothing else.",
    "verbose": "Answer in full sentences with all the relevant details, using only the passages.",
}
_ANSWER_TOKENS = {"abstractive": 256, "extractive": 256, "verbose": 1024}
ANSWERABLE = "Do the passages contain the answer to the question?"
SUPPORTED = "Does the passage support the answer, or a part of it?"


async def answer_question(request: AnswerRequest, gateway: Gateway, ledger: Ledger, tab: Tab) -> Answer:
    *history, last = request.conversation.messages
    question = _text(last)
    passages = "Passages:\n" + "\n\n".join(passage.text for passage in request.passages)
    prompt = f"{passages}\n\nQuestion: {question}\n{_STYLES[request.style]}"
    reply = await _draft(request, [*history, Message("user", [Text(prompt)])], gateway, tab)
    candidate, model = reply.candidates[0], tab.call.model
    if candidate.finish and candidate.finish.reason == "content_filter":
        return Answer(reply)
    if not (text := text_of(candidate)):
        raise GatewayError(Fault.BAD_UPSTREAM, f"{model} gave no answer")
    if request.style == "extractive":
        text, quoted = await asyncio.to_thread(extract, text, question, request.passages)
        if not quoted:
            tab.call.losses.emulate(request.path("text"))

    earlier = "".join(f"{turn.role.title()}: {_text(turn)}\n" for turn in history)
    asked = f"{earlier}Question: {question}"
    likely = await asyncio.to_thread(likely_sources, text, question, request.passages, MAX_SOURCES)
    judge = Judge(gateway, ledger, "grounding")
    answerable = await judge.ask(model, f"{passages}\n\n{asked}", {"answerable": ANSWERABLE}, tab)
    if answerable.stated:
        tab.call.losses.emulate(request.path("answerable"))
    if answerable.yes["answerable"] < _HOPELESS:
        return Answer(reply, text, [], answerable.yes["answerable"])
    claims = (f"Passage:\n{passage.text}\n\n{asked}\nAnswer: {claim}" for passage, claim in likely)
    support = await together(tab, (judge.ask(model, each, {"supported": SUPPORTED}, tab) for each in claims))
    sources = [
        each for (each, _), verdict in zip(likely, support, strict=True) if verdict.yes["supported"] >= 0.5
    ]
    return Answer(reply, text, sources, answerable.yes["answerable"])


async def _draft(request: AnswerRequest, messages: list[Message], gateway: Gateway, tab: Tab) -> Reply:
    drafting = replace(request.conversation, messages=messages)
    targets = gateway.router.route_named(request.model, tab).targets
    if not any("reasoning" in target.profile.has for target in targets):  # Small models can run on for ever.
        drafting.max_output_tokens = _ANSWER_TOKENS[request.style]
    generation = await gateway.generate(drafting, tab, lambda finish: finish.reason != "failed", relay=False)
    generation.close()
    return Reply(generation.opening)


def _text(message: Message) -> str:
    return "\n".join(decoded(part.text) for part in message.parts if type(part) is Text)
