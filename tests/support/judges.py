"""Mock raters and judges. Content is harmful where it holds the word `NASTY`, and less so with `RUDE`."""

import json
import math

from tests.support.dialects import chat_reply
from tests.support.provider import whole


def harm_in(text):
    return 0.9 if "NASTY" in text else 0.3 if "RUDE" in text else 0.01


def moderation(seen):
    scores = dict.fromkeys(("hate", "sexual", "violence", "self-harm"), 0.01)
    scores |= {
        "harassment": 0.01,
        "harassment/threatening": harm_in(str(seen.body["input"])),
        "illicit": None,
    }
    return whole({"results": [{"flagged": False, "categories": {}, "category_scores": scores}]})


def verdict(yes):
    """Yes or No, with logprobs."""
    options = [{"token": "Yes", "logprob": math.log(yes)}, {"token": "No", "logprob": math.log(1 - yes)}]
    chosen = options[yes < 0.5]
    reply = chat_reply(content=chosen["token"])
    reply["choices"][0]["logprobs"] = {"content": [{**chosen, "top_logprobs": options}]}
    return whole(reply)


def stated(seen, yes):
    names = seen.body["response_format"]["json_schema"]["schema"]["properties"]
    return whole(chat_reply(content=json.dumps(dict.fromkeys(names, yes))))
