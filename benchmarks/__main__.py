import signal
import sys

import uvloop

from benchmarks import isolation, report
from benchmarks.errors import BenchmarkError
from benchmarks.gateways import peers
from benchmarks.options import parse_options
from benchmarks.suite import run_suite
from benchmarks.targets import judge
from benchmarks.workloads import build_workloads


def main() -> int:
    options = parse_options()
    if not isolation.is_isolated():
        for name in options.peers:
            peers.install_if_missing(name, options.peers_dir)
        isolation.restart_isolated()
    isolation.prepare_namespace()
    # End as for Ctrl-C, which unwinds: the gateways are in other process groups, and would be left running.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))

    workloads = build_workloads(options.seed)
    results = uvloop.run(run_suite(options, workloads))
    verdicts = judge(results, workloads)
    print(report.as_markdown(verdicts, options))
    if options.json:
        options.json.write_bytes(report.as_json(results, verdicts, options))
    return 1 if verdicts.misses() or verdicts.errors else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
