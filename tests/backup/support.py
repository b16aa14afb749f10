"""Giving a gateway some of everything, and finding it again elsewhere."""

import random
import string

from tests.cluster.support import COST
from tests.support import batches
from tests.support.accounts import admin, log_of, new_key, usage_of
from tests.support.dialects import PRICED, ask, gemini_reply, says
from tests.support.provider import whole
from tests.support.waiting import eventually

TEXTS = batches.numbers(6)
TOOLS = [{"type": "function", "function": {"name": "look"}}]


class Belongings:
    def __init__(self, gateway, provider):
        self.key, self.batch_key = new_key(gateway, budget_usd=5), new_key(gateway, budget_usd=5)
        key, self.free_key = self.key["key"], new_key(gateway)["key"]  # A budget needs a model's price.
        self.text = "".join(random.Random(0).choices(string.ascii_letters, k=2**12)) * 600  # Two segments.
        uploaded = gateway.post("/v1/files", *self._form(), key=key)
        self.file = uploaded.json["id"]
        cache = {"model": f"models/{PRICED}", **batches.request("Cached words")}
        self.cache = gateway.post("/v1beta/cachedContents", cache, key=key).json["name"]

        provider.answer(batches.echo(lambda text: 60 if text in TEXTS[4:] else 0))
        self.batch = batches.start(gateway, self.batch_key["key"], batches.jsonl(TEXTS))
        eventually(lambda: len(provider.seen) == 6)
        eventually(lambda: batches.stats(gateway, self.batch_key["key"], self.batch)[0] == 4)

        signed = {"functionCall": {"name": "look", "args": {}}, "thoughtSignature": "c2lnbmVk"}
        provider.answer(whole(gemini_reply(signed)))
        self.messages = [{"role": "user", "content": "Look"}]
        [call] = self._chat(gateway).json["choices"][0]["message"]["tool_calls"]
        self.messages += [
            {"role": "assistant", "tool_calls": [{name: call[name] for name in ("id", "type", "function")}]},
            {"role": "tool", "tool_call_id": call["id"], "content": "Seen"},
        ]
        self.calls, self.turns = 0, []
        self.add_calls(gateway, provider)

    def _form(self):
        field = '--edge\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}\r\n'.format
        body = field("purpose", "", "user_data") + field("file", '; filename="a.txt"', self.text)
        return body + "--edge--\r\n", {"content-type": "multipart/form-data; boundary=edge"}

    def _chat(self, gateway):
        body = {"model": "gemini/m", "messages": self.messages, "tools": TOOLS}
        return gateway.post("/v1/chat/completions", body, key=self.free_key)

    def _respond(self, gateway, text):
        body = {"model": PRICED, "input": text, "previous_response_id": (self.turns or [None])[-1]}
        response = gateway.post("/v1/responses", body, key=self.key["key"])
        assert response.status == 200, response.text
        return response.json["id"]

    def add_calls(self, gateway, provider):
        """For a moment, they are only in the journal and on the tape."""
        provider.answer(says("Hi"))
        self.turns.append(self._respond(gateway, f"Turn {len(self.turns)}"))
        self.last = ask(gateway, "openai-chat", PRICED, key=self.key["key"])
        self.calls += 2

    def check(self, gateway, provider):
        """The provider must have been echoing since before the gateway started."""
        key, batch_key = self.key["key"], self.batch_key["key"]
        assert batches.answers(batches.results(gateway, batch_key, self.batch)) == TEXTS
        assert sorted(map(batches.prompt, provider.seen)) == TEXTS[4:]
        assert usage_of(gateway, self.batch_key)["requests"] == len(TEXTS)
        [budget] = admin(gateway, "GET", f"/keys/{self.key['id']}")["budgets"]
        assert round(budget["spent_usd"] / COST, 3) == self.calls
        assert log_of(gateway, self.last)["status"] == 200
        assert gateway.get(f"/v1/files/{self.file}/content", key=key).text == self.text

        provider.answer(says("Hi"))
        self._respond(gateway, "More")
        said = [message["content"] for message in provider.body["messages"][::2]]
        assert said == [*(f"Turn {at}" for at in range(len(self.turns))), "More"]
        body = {"cachedContent": self.cache, **batches.request("And?")}
        cached = gateway.post(f"/v1beta/models/{PRICED}:generateContent", body, key=key)
        assert "Cached words" in str(provider.body)
        self._chat(gateway)
        assert provider.body["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"
        # The log and the audit trail go on from their last numbers.
        assert log_of(gateway, cached)["status"] == 200 and new_key(gateway)
