import uvloop

from benchmarks import harness, report
from benchmarks.options import parse_options
from benchmarks.suite import run_suite
from benchmarks.targets import judge
from benchmarks.workloads import build_workloads


def main() -> int:
    options = parse_options()
    harness.enter(options.peers, options.peers_dir)

    workloads = build_workloads(options.seed)
    results = uvloop.run(run_suite(options, workloads))
    verdicts = judge(results, workloads)
    print(report.as_markdown(verdicts, options))
    if options.json:
        options.json.write_bytes(report.as_json(results, verdicts, options))
    return 1 if verdicts.misses() or verdicts.errors else 0


if __name__ == "__main__":
    harness.run(main)
