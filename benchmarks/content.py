"""Seeded prose, source code and tool schemas that cost a parser what real ones do."""

from random import Random

from benchmarks.conversation import Json, Tool

_NOUNS = ("file", "branch", "ticket", "table", "module", "buffer", "record", "index", "query", "token")
_VERBS = ("read", "write", "search", "list", "update", "delete", "compare", "rename")
_FILLERS = ("the", "a", "of", "each", "before", "with", "when", "and", "is", "should", "only", "every")
_WORDS = _NOUNS + _VERBS + _FILLERS * 2
_NON_ASCII = ("café", "naïve", "→", "größer", "日本語", "✓", "🙂")
_CODE_LINES = (
    "def {verb}_{noun}(self, {other}: str, limit: int = {number}) -> list[str]:",
    '    """{sentence}"""',
    "    # {sentence}",
    '    {noun} = self.{other}s.get("{verb}_{number}", {{}})',
    "    if not {noun} or len({other}) > {number}:",
    "        raise ValueError(f\"cannot {verb} '{{{noun}}}'\\n\")",
    '    pattern = re.compile(r"^\\s*{noun}\\d+$")',
    "    return [{noun}.{verb}() for {noun} in {other}s]",
    "",
)


def words(random: Random, count: int) -> list[str]:
    return [random.choice(_NON_ASCII if random.random() < 0.02 else _WORDS) for _ in range(count)]


def sentence(random: Random) -> str:
    return " ".join(words(random, random.randint(6, 14))).capitalize() + "."


def prose(random: Random, length: int) -> str:
    text = ""
    while len(text) < length:
        text += sentence(random) + random.choice("    \n")
    return text[:length].strip()


def source_code(random: Random, length: int) -> str:
    text = ""
    while len(text) < length:
        noun, other = random.sample(_NOUNS, 2)
        verb, number = random.choice(_VERBS), random.randrange(1000)
        line = random.choice(_CODE_LINES)
        text += (
            line.format(noun=noun, other=other, verb=verb, number=number, sentence=sentence(random)) + "\n"
        )
    return text[:length]


def tools(random: Random, count: int) -> list[Tool]:
    names = random.sample([f"{verb}_{noun}" for verb in _VERBS for noun in _NOUNS], count)
    return [Tool(name, prose(random, random.randint(150, 500)), _parameters(random)) for name in names]


def arguments(random: Random, schema: Json) -> Json:
    return {name: _value(random, schema["properties"][name]) for name in schema["required"]}


def _parameters(random: Random, *, nested: bool = False) -> Json:
    names = random.sample(_NOUNS, 2 if nested else random.randint(3, 6))
    return {
        "type": "object",
        "properties": {name: _property(random, nested=nested) for name in names},
        "required": names[:2],
        "additionalProperties": False,
    }


def _property(random: Random, *, nested: bool) -> Json:
    shapes: list[Json] = [
        {"type": "string"},
        {"type": "string", "minLength": 1},
        {"type": "string", "enum": random.sample(_VERBS, 4)},
        {"type": "integer", "minimum": 0, "maximum": 10_000},
        {"type": "boolean", "default": False},
        {"type": "array", "items": {"type": "string"}},
    ]
    if not nested:
        shapes.append({"type": "array", "items": _parameters(random, nested=True)})
    return {**random.choice(shapes), "description": sentence(random)}


def _value(random: Random, schema: Json) -> object:
    match schema:
        case {"enum": choices}:
            return random.choice(choices)
        case {"type": "integer"}:
            return random.randrange(1000)
        case {"type": "boolean"}:
            return random.random() < 0.5
        case {"type": "array"}:
            return [_value(random, schema["items"]) for _ in range(2)]
        case {"type": "object"}:
            return arguments(random, schema)
        case _:
            return f"src/{random.choice(_NOUNS)}s/{random.choice(_VERBS)}.py"
