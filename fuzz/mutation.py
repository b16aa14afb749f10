"""Changing an input by its JSON structure, and now and then by its bytes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any

# None is an address: a gateway under test must never be led to call anything but its mock.
TEXTS = [
    *("", " ", "\0", "a\0b", "\n", "a\r\nb: c", "é", "😀", "İ", "²", "٣", "\u2028", "\ufeff", "\x7f"),
    *("%", "%00", "%ff", "{", "{}", "[]", "null", "=", ":", ",", "/", "..", "*", "(", "$", "#", "#/", "${A}"),
    *("0", "-1", "1e999", "nan", "inf", "9" * 19, "9" * 30, "9" * 5000, "1e30s", "-1s", "9" * 400 + "s"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.9999999-23:59", "0001-01-01", "9999-12-31"),
    *("data:", "data:;base64,", "data:text/plain;charset=hex,a", "text/plain;charset=idna"),
    *("AAAA", "//[", "$[9]", '"', "\\"),
    "x" * 300,
    "".join(map(chr, Random(0).sample(range(0x4E00, 0x9FFF), 250))),
    "".join(map(chr, Random(0).sample(range(0x4E00, 0x9FFF), 1500))),  # Too long for an index, even packed.
]  # fmt: skip
NUMBERS = [0, 1, -1, 2, 0.5, -0.5, 1000, 2**31, 2**53, 2**63 - 1, 2**63, -(2**63) - 1, 10**30, 10**400, 1e308]
SHAPES = [None, True, False, [], {}, [None], [[]], [{}], [""], {"": None}]
# What `json.dumps` would not write.
_LITERALS = [
    *(b"1e999", b"-0", b"9" * 5000, b"1E-999", b'"\\ud800"', b'"\xff"', b'{"\xff":1}'),
    b'{"a":"\xed\xa0\x80"}',
    *(b"[" * depth + b"]" * depth for depth in (250, 600, 5000)),
    *(b'{"items":' * depth + b"{}" + b"}" * depth for depth in (250, 600, 5000)),
]  # fmt: skip
_MARK = re.compile(rb'"@literal(\d{1,2})"')
_BYTES = [
    b"\0",
    b"\xff",
    b"\r",
    b"\n",
    b'"',
    b"\\",
    b"'",
    b",",
    b"/*",
    b"[",
    b"@",
    b"%",
    b"\xff" * 8,
    b"9" * 20,
]


def dump(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def extremes(seed: bytes) -> Iterator[bytes]:
    """Each text and number in turn, as what a database is least likely to take."""
    root = [json.loads(seed)]
    for holder, key in list(_places(root)):
        value = holder[key]
        if isinstance(value, str):
            others = [value + "\0", value + TEXTS[-1], value + TEXTS[-2][:120], "9" * 30]
        else:
            others = [2**31 - 1, 2**63, 1e308, -1] if type(value) in (int, float) else []
        for holder[key] in others:
            yield dump(root[0])
        holder[key] = value


class Mutator:
    """An input is one or more lines, such as a stream's frames. Those that are JSON change by structure."""

    def __init__(
        self, seeds: Sequence[bytes], words: Iterable[str] = (), shapes: Iterable[set[str]] = ()
    ) -> None:
        """`shapes` are the sets of fields that the parser knows to go together."""
        self._seeds, self._words, self._shapes = seeds, [*sorted(words), *TEXTS], list(shapes)
        known = defaultdict(set)
        for line in {line for seed in seeds for line in seed.split(b"\n")}:
            for holder, key in _places(_parsed(line) or []):
                known[key if isinstance(key, str) else ""].add(dump(holder[key]))
        self._known = {key: sorted(values) for key, values in sorted(known.items())}
        self._keys = [*self._known, "a"]

    def __call__(self, data: bytes, random: Random) -> bytes:
        lines = data.split(b"\n")
        at = random.randrange(len(lines))
        if len(lines) > 1 and random.random() < 0.25:
            donor = random.choice([data, random.choice(self._seeds)]).split(b"\n")
            lines[at : at + random.randrange(2)] = [random.choice(donor)] * random.choice((0, 1, 1, 12))
        elif random.random() < 0.95 and (root := _parsed(lines[at])):
            for _ in range(random.choice((1, 1, 1, 2, 3))):
                self._change(root, random)
            lines[at] = _MARK.sub(lambda found: _LITERALS[int(found[1]) % len(_LITERALS)], dump(root[0]))
        else:
            start = random.randint(0, len(lines[at]))
            piece = random.choice(
                [b"", random.randbytes(1), random.choice(_BYTES), random.choice(TEXTS).encode()]
            )
            end = start + random.choice((0, 1, len(piece), 8, len(data)))
            lines[at] = lines[at][:start] + piece + lines[at][end:]
        return b"\n".join(lines)

    def _change(self, root: list[Any], random: Random) -> None:
        holder, key = random.choice(list(_places(root)))
        value, roll = holder[key], random.random()
        if roll < 0.08 and holder is not root:
            del holder[key]
        elif roll < 0.8 and isinstance(value, dict):
            fitting = [shape for shape in self._shapes if value.keys() <= shape]
            name = random.choice(sorted(random.choice(fitting)) if fitting else self._keys)
            name = random.choice(self._words) if roll < 0.2 else name
            value[name] = self._value(name, random)
        elif roll < 0.6 and isinstance(value, list):
            others = self._value(key, random)
            donors = [*value, *(others if isinstance(others, list) and others else [others])]
            value.insert(random.randint(0, len(value)), json.loads(dump(random.choice(donors))))
        elif roll < 0.6 and isinstance(value, str) and value.startswith(("{", "[")):
            holder[key] = self(value.encode(errors="replace"), random).decode(errors="replace")
        elif roll < 0.6 and isinstance(value, str):
            kept = value[: random.choice((0, len(value), random.randint(0, len(value))))]
            holder[key] = kept + random.choice(TEXTS)
        elif roll < 0.7 and type(value) in (int, float):
            holder[key] = random.choice(NUMBERS)
        else:
            holder[key] = self._value(key, random)

    def _value(self, key: Any, random: Random) -> Any:
        roll = random.random()
        if roll < 0.5 and self._known:
            return json.loads(
                random.choice(self._known.get(key) or random.choice(list(self._known.values())))
            )
        if roll < 0.6:
            return f"@literal{random.randrange(len(_LITERALS))}"
        return json.loads(dump(random.choice(random.choice((self._words, NUMBERS, SHAPES)))))


def _parsed(line: bytes) -> list[Any] | None:
    """In a list, so that the whole can be replaced like any part."""
    try:
        root = [json.loads(line)]
    except (ValueError, RecursionError):
        return None
    return None if b"[" * 50 in line or b'{"items":' * 50 in line else root
