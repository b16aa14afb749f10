import argparse
import sys
from pathlib import Path

import msgspec
import uvloop

from benchmarks import harness
from benchmarks.features import batches, calls, conversations, embeddings, files, operating, ranking
from benchmarks.features.measure import Result, open_bench
from benchmarks.features.rig import Case
from benchmarks.options import add_peer_options, add_wrap_option, positive

CASES = [
    case for part in (calls, embeddings, files, batches, conversations, operating) for case in part.cases()
]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.features",
        description="Time every feature at its usual size and ten times it. Exits with 1 on a wrong reply.",
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="TEXT", help="time only cases whose name holds one of these")
    add("--list", action="store_true", help="name the cases, and time none")
    add_peer_options(parser)
    add("--seconds", type=positive(float), default=0.05, help="length of each sample (default: %(default)s)")
    add_wrap_option(parser)
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add("--show", type=Path, metavar="FILE", help="print what --json saved, and time nothing")
    add("--condensed", action="store_true", help="print only each feature's slowest interface")
    return parser


async def _measure(cases: list[Case], peers: list[str], options: argparse.Namespace) -> list[Result]:
    results = []
    async with open_bench(peers, options.peers_dir, options.seconds, options.wrap) as bench:
        for case in cases:
            print(case, file=sys.stderr, flush=True)
            results.append(await bench.measure(case))
    return results


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    cases = [
        case for case in CASES if any(word.lower() in str(case).lower() for word in options.words or [""])
    ]
    if not cases:
        parser.error("no case has such a name; see --list")
    if options.list:
        print(*cases, sep="\n")
        return 0
    if options.show:
        try:
            results = msgspec.json.decode(options.show.read_bytes(), type=list[Result])
        except (OSError, msgspec.DecodeError) as error:
            parser.error(f"{options.show} holds no results: {error}")
    else:
        peers = sorted({case.peer[0] for case in cases if case.peer} & set(options.peers))
        harness.enter(peers, options.peers_dir)
        results = uvloop.run(_measure(cases, peers, options))
    print(ranking.as_markdown(results, options.condensed))
    if options.json:
        options.json.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    return int(any(result.error for result in results))


if __name__ == "__main__":
    harness.run(main)
