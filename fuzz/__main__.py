"""python -m fuzz [TARGET ...] --seconds N"""

import argparse
import contextlib
import logging
import os
import resource
import sys
import tempfile
import time
import traceback
from importlib import import_module
from itertools import chain
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fuzz.harness import Target

_SERVED = [f"{kind}-{store}" for kind in ("http", "admin") for store in ("sqlite", "postgres")]
_MEMORY = 4 * 2**30


def _report(name: str, target: "Target", runs: int, folder: Path) -> int:
    print(f"{name}: {runs} inputs, {len(target.findings)} findings", flush=True)
    for place, (data, story) in target.findings.items():
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / f"{name}-{place}").write_bytes(data)
        print(f"  {path}: {story}", flush=True)
    return int(bool(target.findings))


def _unguided(name: str, target: "Target", seconds: float, folder: Path) -> int:
    end, runs, inputs = time.monotonic() + seconds, 0, chain(target.first, target.inputs(Random()))
    while time.monotonic() < end:
        target.attempt(next(inputs))
        runs += 1
    return _report(name, target, runs, folder)


def _guided(name: str, target: "Target", seconds: float, folder: Path, corpus: str) -> None:
    """libFuzzer never returns, so this ends the process."""
    import atheris

    for at, seed in enumerate(target.seeds):
        Path(corpus, str(at)).write_bytes(seed)
    mutate, end, runs = target.mutator(), time.monotonic() + seconds, 0

    def attempt(data: bytes) -> None:
        nonlocal runs
        runs += 1
        target.attempt(data)
        if time.monotonic() > end:
            os._exit(_report(name, target, runs, folder))

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        return mutate(data, Random(seed))[:most]

    options = ["-verbosity=0", "-max_len=70000", "-mutate_depth=2", f"-artifact_prefix={folder}-"]
    atheris.Setup([sys.argv[0], corpus, *options], attempt, custom_mutator=mutator)
    atheris.Fuzz()


def _in_child(name: str, target: "Target", options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as corpus:
        if not (child := os.fork()):
            try:
                tempfile.tempdir = corpus
                resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
                if options.unguided:
                    os._exit(_unguided(name, target, options.seconds, options.findings))
                _guided(name, target, options.seconds, options.findings, tempfile.mkdtemp())
            finally:
                traceback.print_exc()
                os._exit(1)
        return os.waitpid(child, 0)[1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="a name or its beginning; default: all")
    parser.add_argument("--seconds", type=float, default=10, help="for each target")
    parser.add_argument("--findings", type=Path, default=Path(".fuzz_cache"), help="where inputs are saved")
    parser.add_argument("--unguided", action="store_true", help="without atheris")
    options = parser.parse_args()
    logging.disable()  # The gateway reports each damaged line that it skips.
    only_served = options.targets and all(each.startswith(("http", "admin")) for each in options.targets)
    instrumented = contextlib.nullcontext()
    if not (options.unguided or only_served):
        parsers = ["dragoman.dialects", "dragoman.gateway", "dragoman.catalog", "dragoman.cli.litellm"]
        instrumented = import_module("atheris").instrument_imports(include=parsers)
    with instrumented:
        from fuzz import seeds
        from fuzz.targets import TARGETS
    seeds.use_recordings = True
    known = [*TARGETS, *_SERVED]
    for wanted in options.targets:
        if not any(name.startswith(wanted) for name in known):
            parser.error(f"no target begins with {wanted!r}; there are {', '.join(known)}")
    failed = False
    for name in (name for name in known if name.startswith(tuple(options.targets) or "")):
        if name in TARGETS:
            failed |= bool(_in_child(name, TARGETS[name](), options))
            continue
        kind, _, store = name.partition("-")
        with import_module("fuzz.serving").served(store) as (gateway, provider):
            target = import_module(f"fuzz.{kind}_api").target(gateway, provider)
            failed |= bool(_unguided(name, target, options.seconds, options.findings))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
