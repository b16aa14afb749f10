"""What a target is, and what counts as a finding."""

import ast
import contextlib
import json
import re
import signal
import traceback
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NoReturn

import dragoman
from dragoman.catalog.config import ConfigError
from dragoman.cli.terminal import CommandError
from dragoman.core.errors import Fault, GatewayError
from dragoman.providers.engine.protocol import StartError
from fuzz.mutation import Mutator

SOURCE = Path(dragoman.__file__).parent
_PATIENCE = 3  # Seconds of CPU for one input.


@dataclass
class Target:
    check: Callable[[bytes], object]
    seeds: list[bytes]
    sources: tuple[str, ...] = ()  # Patterns of the files whose words and fields go into inputs.
    first: Iterable[bytes] = ()  # Tried before any random input, except in the test suite.
    findings: dict[str, tuple[bytes, str]] = field(default_factory=dict)  # By where they happened.

    def mutator(self) -> Mutator:
        files = sorted(path for pattern in self.sources for path in SOURCE.glob(pattern))
        nodes = [node for path in files for node in ast.walk(ast.parse(path.read_bytes()))]
        texts = {
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        shapes = [
            {ast.unparse(line.target).rstrip("_") for line in node.body if isinstance(line, ast.AnnAssign)}
            for node in nodes
            if isinstance(node, ast.ClassDef)
        ]
        words = [text for text in texts if re.fullmatch(r"[\w$./-]{1,40}", text)]
        return Mutator(self.seeds, words, filter(None, shapes))

    def attempt(self, data: bytes) -> None:
        signal.signal(signal.SIGVTALRM, _give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
        try:
            with refusals():
                self.check(data)
        except Exception as error:  # noqa: BLE001 - any other exception is what is being looked for
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if frame.filename.startswith(str(SOURCE))] or frames
            place = f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
            place = error.args[0] if isinstance(error, Broken) else place
            if place not in self.findings or len(data) < len(self.findings[place][0]):
                trail = " > ".join(f"{Path(each.filename).name}:{each.lineno}" for each in ours[-6:])
                self.findings[place] = data, f"{str(error)[:200]!r} at {trail}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def inputs(self, random: Random) -> Iterator[bytes]:
        """Without guidance by coverage."""
        mutate = self.mutator()
        while True:
            data = random.choice(self.seeds)
            for _ in range(2):
                yield (data := mutate(data, random))


class Broken(Exception):
    """A promise about the output. The first argument tells one such finding from another."""


def _give_up(*_: object) -> NoReturn:
    raise TimeoutError("it hangs")


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """The ways in which bad input may end."""
    try:
        yield
    except (GatewayError, ConfigError, CommandError, StartError) as error:
        if not str(error).encode() or getattr(error, "fault", None) is Fault.INTERNAL:
            raise Broken("no-message") from error


def valid_json(data: bytes, writer: str) -> None:
    def refuse(name: str) -> NoReturn:
        raise ValueError(name)

    try:
        json.loads(data.decode(), parse_constant=refuse, parse_int=str)
    except RecursionError:
        pass  # This decoder's limit, not JSON's.
    except ValueError as error:
        raise Broken(f"{type(error).__name__}-from-{writer}", str(error)) from None


def finish(work: Coroutine[Any, Any, Any]) -> Any:
    """For a coroutine that never waits."""
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value
    raise Broken("waited")
