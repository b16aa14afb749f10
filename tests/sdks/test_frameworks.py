"""Agent frameworks against the embedded model."""

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_google_genai import ChatGoogleGenerativeAI
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

pytestmark = pytest.mark.parametrize("streamed", [False, True])

QUESTION = "What is the temperature in Oslo?"


def thermometer(asked):
    def get_temperature(city: str) -> str:
        """Gets the current temperature in a city."""
        asked.append(city)
        return "17 degrees"

    return get_temperature


@pytest.mark.parametrize(
    ("model", "vendor", "path"),
    [
        (GoogleModel, GoogleProvider, ""),
        (OpenAIChatModel, OpenAIProvider, "/v1"),
        (OpenAIResponsesModel, OpenAIProvider, "/v1"),
        (AnthropicModel, AnthropicProvider, ""),
    ],
)
def test_pydantic_ai_finishes_a_tool_loop(embedded, model, vendor, path, streamed):
    asked, events = [], []

    async def watch(_, stream):
        events.extend([event async for event in stream])

    chat = model("default", provider=vendor(api_key=embedded.key, base_url=embedded.url + path))
    agent = Agent(chat, tools=[thermometer(asked)], model_settings={"temperature": 0, "max_tokens": 100})
    result = agent.run_sync(QUESTION, event_stream_handler=watch if streamed else None)
    assert asked == ["Oslo"] and "17" in result.output and bool(events) == streamed


def test_langchains_google_client_finishes_a_tool_loop(embedded, streamed):
    asked, messages = [], [HumanMessage(QUESTION)]
    measure = tool(thermometer(asked))
    chat = ChatGoogleGenerativeAI(model="default", base_url=embedded.url, api_key=embedded.key, temperature=0)
    chat = chat.bind_tools([measure])

    def reply():
        first, *rest = chat.stream(messages) if streamed else [chat.invoke(messages)]
        return sum(rest, first)

    calling = reply()
    messages += [calling, *map(measure.invoke, calling.tool_calls)]
    assert asked == ["Oslo"] and "17" in reply().text
