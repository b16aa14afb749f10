"""The tables and the chart that the docs take from a benchmark's saved results."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree


def run(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], encoding="utf-8")
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in output.splitlines()]


def test_a_run_is_summed_up_by_its_median_pair(tmp_path):
    costs = [("dragoman", 100), ("dragoman", 200), ("dragoman", 800), ("smg", 400), ("litellm", 9000)]
    common = {"workload": "agent", "target": "≥ 2"}
    cpu = [{"gateway": it, "microseconds": n, "ratio": 400 / n, "met": n <= 200, **common} for it, n in costs]
    (tmp_path / "run.json").write_text(json.dumps({"setting": {}, "cpu": cpu, "figures": [], "errors": []}))

    rows = run("summary", tmp_path / "run.json", "--chart", tmp_path / "chart.svg")

    assert rows[-1] == ["Agent, 200 KB", "200", "400", "9,000", "2.00 (0.50 to 4.00)", "≥ 2", "2 of 3"]
    assert {"200 µs", "400 µs", "9,000 µs"} <= set(
        ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    )


def test_features_are_ranked_by_their_gap_and_steep_growth_is_flagged(tmp_path):
    def result(feature, interface, usual, large, peer=None):
        costs = [{"ours": ours, "bare": 1000, "peer": peer} for ours in (usual, large)]
        return {"feature": feature, "interface": interface, "size": 1, "unit": "KB", "costs": costs}

    results = [
        result("a", "x", 5000, 9000, peer=9000),
        result("b", "x", 2000, 3000),
        result("b", "y", 1000, 50_000),
    ]
    (tmp_path / "run.json").write_text(json.dumps(results))

    rows = run("features", "--show", tmp_path / "run.json", "--condensed")

    assert [(row[0], row[1], row[-1]) for row in rows[2:4]] == [("b", "y", "50.0"), ("a", "x", "1.00")]
    assert rows[4:] == [[""], ["- b, y: grows faster than its input"]]
