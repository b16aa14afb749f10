"""A conversation held through each official SDK, which builds up the replies and sends them back."""

import json
from functools import cache

import anthropic
import openai
from google import genai
from google.genai import types
from merge_gateway import MergeGateway
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.samples import WEATHER_SCHEMA

SYSTEM = "You are a forecaster."
TOOL = {"name": "weather", "description": "The weather in a city."}


class Conversation:
    """`calls` holds the latest reply's calls, each as id, name and arguments.

    With `bare`, the history keeps nothing of a reply but those and its text.
    """

    def __init__(self, gateway, streamed, bare=False, **options):
        self.gateway, self.streamed, self.bare = gateway, streamed, bare
        self.options = self.OPTIONS | options
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def ask(self, model, key):
        options = {name: value for name, value in self.options.items() if value is not None}
        self.send(_sdk(type(self), self.gateway.url, key), model, options)


@cache
def _sdk(kind, url, key):
    return kind.connect(url, key)


class Gemini(Conversation):
    OPTIONS = {
        "system_instruction": SYSTEM,
        "tools": [{"function_declarations": [{**TOOL, "parameters_json_schema": WEATHER_SCHEMA}]}],
        "thinking_config": {"include_thoughts": True, "thinking_budget": 2048},
    }

    @staticmethod
    def connect(url, key):
        return genai.Client(api_key=key, http_options={"base_url": url})

    def say(self, text):
        self.history.append(types.UserContent(text))

    def send(self, sdk, model, options):
        chat = sdk.chats.create(model=model, config=options, history=self.history[:-1])
        message = self.history[-1].parts
        self.reply = (
            list(chat.send_message_stream(message)) if self.streamed else [chat.send_message(message)]
        )
        self.parts = [part for chunk in self.reply for part in chunk.parts]
        self.text = "".join(part.text or "" for part in self.parts if not part.thought)
        calls = [part.function_call for part in self.parts if part.function_call]
        self.calls = [(call.id, call.name, call.args) for call in calls]
        if self.bare:
            parts = [types.Part(text=self.text)] * bool(self.text) + [
                types.Part(function_call=each) for each in calls
            ]
            self.history.append(types.ModelContent(parts))
        else:
            self.history = chat.get_history(curated=True)

    def answer(self, results):
        answers = [
            types.Part(function_response={"id": call_id, "name": name, "response": {"output": result}})
            for (call_id, name, _), result in zip(self.calls, results, strict=True)
        ]
        self.history.append(types.UserContent(answers))


class Chat(Conversation):
    OPTIONS = {
        "tools": [{"type": "function", "function": {**TOOL, "parameters": WEATHER_SCHEMA}}],
        "reasoning_effort": "medium",
    }

    @staticmethod
    def connect(url, key):
        return openai.OpenAI(api_key=key, base_url=f"{url}/v1", max_retries=0)

    def send(self, sdk, model, options):
        request = {
            "model": model,
            "messages": [{"role": "system", "content": SYSTEM}, *self.history],
            **options,
        }
        if self.streamed:
            state = ChatCompletionStreamState()
            for chunk in sdk.chat.completions.create(**request, stream=True):
                state.handle_chunk(chunk)
            self.reply = state.get_final_completion()
        else:
            self.reply = sdk.chat.completions.create(**request)
        message = self.reply.choices[0].message
        calls, self.text = message.tool_calls or [], message.content or ""
        self.calls = [(each.id, each.function.name, json.loads(each.function.arguments)) for each in calls]
        if self.bare:
            message = {"role": "assistant", "content": message.content}
            for call_id, name, arguments in self.calls:
                function = {"name": name, "arguments": json.dumps(arguments, indent=1)}
                message.setdefault("tool_calls", []).append(
                    {"id": call_id, "type": "function", "function": function}
                )
        self.history.append(message)

    def answer(self, results):
        for (call_id, *_), result in zip(self.calls, results, strict=True):
            self.history.append({"role": "tool", "tool_call_id": call_id, "content": result})


class Responses(Conversation):
    OPTIONS = {
        "instructions": SYSTEM,
        "tools": [{"type": "function", **TOOL, "parameters": WEATHER_SCHEMA}],
        "reasoning": {"effort": "medium", "summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    connect = Chat.connect

    def send(self, sdk, model, options):
        if self.streamed:
            with sdk.responses.stream(model=model, input=self.history, **options) as events:
                self.reply = events.get_final_response()
        else:
            self.reply = sdk.responses.create(model=model, input=self.history, **options)
        calls = [item for item in self.reply.output if item.type == "function_call"]
        self.text = self.reply.output_text
        self.calls = [(each.call_id, each.name, json.loads(each.arguments)) for each in calls]
        if self.bare:
            self.history += [{"role": "assistant", "content": self.text}] * bool(self.text)
            self.history += [
                each.model_dump(include={"type", "call_id", "name", "arguments"}) for each in calls
            ]
        else:
            self.history += self.reply.output

    def answer(self, results):
        for (call_id, *_), result in zip(self.calls, results, strict=True):
            self.history.append({"type": "function_call_output", "call_id": call_id, "output": result})


class Anthropic(Conversation):
    OPTIONS = {
        "system": SYSTEM,
        "tools": [{**TOOL, "input_schema": WEATHER_SCHEMA}],
        "max_tokens": 4096,
        "thinking": {"type": "enabled", "budget_tokens": 2048},
    }

    @staticmethod
    def connect(url, key):
        return anthropic.Anthropic(api_key=key, base_url=url, max_retries=0)

    def send(self, sdk, model, options):
        if self.streamed:
            with sdk.messages.stream(model=model, messages=self.history, **options) as events:
                self.reply = events.get_final_message()
        else:
            self.reply = sdk.messages.create(model=model, messages=self.history, **options)
        self.blocks = [block.to_dict() for block in self.reply.content]
        self.history.append({"role": "assistant", "content": self.kept(self.reply.content)})

    def kept(self, content):
        self.text = "".join(block["text"] for block in self.blocks if block["type"] == "text")
        calls = [block for block in self.blocks if block["type"] == "tool_use"]
        self.calls = [(each["id"], each["name"], each["input"]) for each in calls]
        plain = [{key: each[key] for key in ("type", "id", "name", "input")} for each in calls]
        return [{"type": "text", "text": self.text}] * bool(self.text) + plain if self.bare else content

    def results(self, results):
        return [
            {"type": "tool_result", "tool_use_id": call_id, "content": result}
            for (call_id, *_), result in zip(self.calls, results, strict=True)
        ]

    def answer(self, results):
        self.history.append({"role": "user", "content": self.results(results)})


class Merge(Anthropic):
    """Its blocks are much like Anthropic's."""

    OPTIONS = {
        "tools": [{"type": "function", **TOOL, "parameters": WEATHER_SCHEMA}],
        "thinking": {"type": "enabled", "budget_tokens": 2048},
    }

    @staticmethod
    def connect(url, key):
        return MergeGateway(api_key=key, base_url=f"{url}/merge/v1")

    def say(self, text):
        self.history.append({"type": "message", "role": "user", "content": text})

    def send(self, sdk, model, options):
        history = [{"type": "message", "role": "system", "content": SYSTEM}, *self.history]
        reply = sdk.responses.create(model=model, input=history, stream=self.streamed, **options)
        self.reply = list(reply)[-1] if self.streamed else reply.model_dump(exclude_none=True)
        self.blocks = self.reply["output"][0]["content"]
        self.history.append({"type": "message", "role": "assistant", "content": self.kept(self.blocks)})

    def answer(self, results):
        self.history += self.results(results)


CONVERSATIONS = {
    "gemini": Gemini,
    "openai-chat": Chat,
    "merge": Merge,
    "openai-responses": Responses,
    "anthropic": Anthropic,
}
