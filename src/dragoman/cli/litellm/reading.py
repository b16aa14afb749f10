"""LiteLLM's YAML, read so that whatever nothing has used can be listed."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from dragoman.cli.litellm.knowledge import knowledge
from dragoman.cli.terminal import CommandError

_REFERENCE = "os.environ/"
_NO_BREAK = "\N{NO-BREAK SPACE}".encode()


class Source:
    """Notes name settings and never show their values, which may be secrets."""

    def __init__(self, file: Path) -> None:
        self.notes: list[str] = []
        self._sections: list[Section] = []
        self.root = Section(self, "", self._load(file, set()))
        self.variables = self.root.section("environment_variables")

    def _load(self, file: Path, seen: set[Path]) -> dict[Any, Any]:
        """An included file extends lists, and replaces everything else."""
        seen.add(file.resolve())
        document = self._parse(file)
        included = document.pop("include", None) or []
        for name in included if isinstance(included, list) else [included]:
            if (path := file.parent / str(name)).resolve() in seen:
                continue
            for key, value in self._load(path, seen).items():
                if isinstance(value, list) and isinstance(document.get(key), list):
                    value = document[key] + value
                elif key in document:
                    self.notes.append(f"{key}: replaced by that of {path}, as in LiteLLM")
                document[key] = value
        return document

    def _parse(self, file: Path) -> dict[Any, Any]:
        notes = self.notes

        class Loader(yaml.SafeLoader):
            def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
                node = super().compose_mapping_node(anchor)
                lines: dict[str, int] = {}
                for key, _ in node.value:
                    if isinstance(key.value, str) and key.value != "<<":
                        if key.value in lines:
                            notes.append(
                                f"{file}, line {lines[key.value]}: {key.value} is set again later, which wins"
                            )
                        lines[key.value] = key.start_mark.line + 1
                return node

        # API versions look like dates.
        Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
        try:
            data = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
            documents = [each for each in yaml.load_all(data, Loader) if each is not None]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "; the file has no-break spaces, which YAML takes for text" * (_NO_BREAK in data)
            raise CommandError(f"{file}, line {line}: not valid YAML: {error.problem}{hint}") from None
        except (yaml.YAMLError, ValueError, RecursionError):
            raise CommandError(f"{file} is not YAML text; save it as UTF-8") from None
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise CommandError(f"{file} is not a LiteLLM config: expected one YAML mapping with a model_list")
        return documents[0]

    def add(self, section: "Section") -> None:
        self._sections.append(section)

    def variable(self, name: str) -> str:
        """Its value if the file sets it, and otherwise a reference in our spelling."""
        value = self.variables.take(name)
        if not isinstance(value, str | int | float):
            return f"${{{name}}}"
        text = str(value)
        return f"${{{text.removeprefix(_REFERENCE)}}}" if text.startswith(_REFERENCE) else text

    def unused(self) -> Iterator[str]:
        for section in self._sections:
            for name in section.unused():
                reason = (
                    knowledge().reason(name) if section is not self.variables else "set it in the environment"
                )
                yield f"{section.place(name)}: not converted; {reason}"


class Section:
    def __init__(self, source: Source, path: str, values: dict[Any, Any]) -> None:
        self.source, self.path = source, path
        self.values = {str(name): value for name, value in values.items() if value is not None}
        self._used: set[str] = set()
        source.add(self)

    def place(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path and name else self.path or name

    def note(self, name: str, text: str) -> None:
        self.source.notes.append(f"{self.place(name)}: {text}")

    def unused(self) -> list[str]:
        return [name for name in self.values if name not in self._used]

    def dismiss(self) -> None:
        """For a section that a note of its own covers."""
        self._used.update(self.values)

    def take(self, name: str) -> Any:
        self._used.add(name)
        return self.values.get(name)

    def _of_kind(self, name: str, kind: Any, expected: str) -> Any:
        if (value := self.take(name)) is None or isinstance(value, kind):
            return value
        self.note(name, f"not converted; expected {expected}")
        return None

    def text(self, *names: str) -> str | None:
        """The first of these that is set."""
        for name in names:
            if (value := self._of_kind(name, str | int | float, "text")) is not None and (
                text := str(value).strip()
            ):
                return (
                    self.source.variable(text.removeprefix(_REFERENCE))
                    if text.startswith(_REFERENCE)
                    else text
                )
        return None

    def flag(self, name: str) -> bool | None:
        if (text := self.text(name)) and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if text:
            self.note(name, "not converted; expected true or false")
        return None

    def number(self, name: str, least: float = 0, most: float = 1e12) -> float | None:
        if (text := self.text(name)) is None:
            return None
        try:
            number = float(text)  # YAML takes 1e-6 for text.
        except ValueError:
            number = math.nan
        if least <= number <= most:
            return int(number) if number.is_integer() else number
        self.note(name, f"not converted; expected a number from {least:g} to {most:g}")
        return None

    def items(self, name: str) -> list[Any]:
        return self._of_kind(name, list, "a list") or []

    def section(self, name: str) -> "Section":
        return Section(self.source, self.place(name), self._of_kind(name, dict, "a mapping") or {})

    def sections(self, name: str) -> Iterator["Section"]:
        for at, item in enumerate(self.items(name)):
            if isinstance(item, dict):
                yield Section(self.source, f"{self.place(name)}[{at}]", item)
            else:
                self.note(f"{name}[{at}]", "not converted; expected a mapping")
