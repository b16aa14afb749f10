"""The command line."""

import argparse
import math
import shlex
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks import workloads
from benchmarks.dialects import PAIRS, Pair
from benchmarks.gateways.peers import PEERS

_Choice = TypeVar("_Choice")
_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True)
class Options:
    workloads: list[str]
    pairs: list[Pair]
    peers: list[str]
    peers_dir: Path
    seconds: float
    rounds: int
    seed: int
    memory: bool
    wrap: list[str]
    json: Path | None


def parse_options() -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure Dragoman beside its peers. Exits with 1 on a missed target or a wrong reply.",
    )
    _add_list(parser, "--workloads", workloads.NAMES, "what to time")
    _add_list(parser, "--pairs", PAIRS, "Dragoman's dialects, each as CLIENT:PROVIDER")
    add_peer_options(parser)
    add = parser.add_argument
    add("--seconds", type=positive(float), default=0.5, help="length of each sample (default: %(default)s)")
    add("--rounds", type=positive(int), default=5, help="samples behind each median (default: %(default)s)")
    add("--seed", type=int, default=0, help="picks the text, tools and image (default: %(default)s)")
    add("--no-memory", dest="memory", action="store_false", help="skip start-up time and memory")
    add_wrap_option(parser)
    add("--json", type=Path, metavar="FILE", help="also save every sample here, for `-m benchmarks.summary`")
    options = Options(**vars(parser.parse_args()))
    if not (options.pairs or options.peers) or not (options.workloads or options.memory):
        parser.error("these options leave nothing to measure")
    return options


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--peers", PEERS, "gateways to compare with; the CPU targets need smg")
    parser.add_argument(
        "--peers-dir",
        type=lambda text: Path(text).resolve(),
        default=Path(__file__).resolve().parent.parent / ".peers_cache",
        metavar="DIR",
        help="where peers are installed when missing (default: .peers_cache in the repository)",
    )


def add_wrap_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wrap",
        type=_command,
        default=[],
        metavar="CMD",
        help="run Dragoman under a profiler, such as 'py-spy record -o out.svg --', whose cost counts too",
    )


def _add_list(parser: argparse.ArgumentParser, flag: str, choices: Iterable[_Choice], purpose: str) -> None:
    by_name = {str(choice): choice for choice in choices}
    allowed = f"any of {', '.join(by_name)}, joined by commas, or none"

    def parse(text: str) -> list[_Choice]:
        names = [] if text == "none" else text.split(",")
        if unknown := [name for name in names if name not in by_name]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is unknown: give {allowed}")
        return [choice for name, choice in by_name.items() if name in names]

    explanation = f"{purpose}: {allowed} (default: all)"
    parser.add_argument(flag, type=parse, default=[*by_name.values()], metavar="LIST", help=explanation)


def positive(convert: Callable[[str], _Number]) -> Callable[[str], _Number]:
    def positive_number(text: str) -> _Number:
        if not 0 < (number := convert(text)) < math.inf:
            raise ValueError(text)
        return number

    return positive_number


def _command(text: str) -> list[str]:
    words = shlex.split(text)
    # Found now, because a gateway's environment has no PATH.
    if not words or (program := shutil.which(words[0])) is None:
        raise argparse.ArgumentTypeError(f"{text!r} does not start with a program")
    return [program, *words[1:]]
