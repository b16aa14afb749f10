"""What a test has the model say, and what the model sees in a request."""

import base64
import os
from dataclasses import dataclass, field

SOURCE = {"url": "https://example.com/tromsø", "title": "Været i Tromsø"}


@dataclass
class Think:
    text: str
    redacted: bool = False  # Where the dialect has such a thing.


@dataclass
class Say:
    text: str
    cited: str = ""  # The words in it that rest on SOURCE.


@dataclass
class Call:
    name: str
    arguments: dict


@dataclass
class Search:
    query: str


@dataclass
class Fetch:
    url: str


@dataclass
class Run:
    code: str
    output: str


@dataclass
class Draw:
    png: bytes


@dataclass
class Item:
    """A part of a turn. `state` is whatever only its issuer can verify."""

    kind: str  # text, citation, thinking, call, result, image or hosted
    value: object = None
    state: object = None


@dataclass
class Prompt:
    system: object
    tools: dict  # name -> schema; None for a tool that takes free text
    turns: list = field(default_factory=list)  # (role, items)

    def add(self, role, items):
        if self.turns and self.turns[-1][0] == role:
            self.turns[-1][1].extend(items)
        else:
            self.turns.append((role, list(items)))

    def values(self, kind):
        return [item.value for _, items in self.turns for item in items if item.kind == kind]


def fresh(prefix=""):
    return prefix + os.urandom(12).hex()


def signature():
    """Its bytes give `+` and `/`, which Google's SDK sends back in the other base64 alphabet."""
    return base64.b64encode(b"\xfb\xef\xff" + os.urandom(46)).decode()


def pieces(text):
    return [text[at : at + 7] for at in range(0, len(text), 7)]
