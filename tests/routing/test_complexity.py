"""The complexity score: the shipped weights, and the script that fits them."""

import gzip
import json
import subprocess
import sys
from itertools import islice
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.routing.complexity import complexity
from tests.support.shared import SHARED, needs_shared

TASK = """Design a rate limiter for a service that runs in three regions.
1. Compare a token bucket with a sliding window when clocks drift.
2. Implement the better one in Rust, without locks.
3. Prove that no client exceeds its quota during a partition."""
AWKWARD = {
    "empty": "",
    "blank": " \n\t" * 5000,
    "surrogate": "a \ud800 b",
    "control": "\x00\x1b",
    "scripts": "证明素数有无穷多个。 أثبت ذلك ٣٤ सिद्ध करें İß 🙂",
    "one word": "a" * 200_000,
    "one number": "9" * 200_000,
    "empty choices": "?" + "\nA. " * 5000,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_text_has_a_score(name):
    assert 0 < complexity(AWKWARD[name]) < 1


@given(st.lists(st.text() | st.sampled_from(["\nA. ", "\nB. ", "\nAnswer:", "\n1. ", "```"])).map("".join))
def test_any_text_has_a_score(text):
    assert 0 < complexity(text) < 1


@pytest.mark.parametrize(
    "text", ["", " " * 5000, "Hi", "Thanks!", "你好", "What is 2+2?", "What is the capital of France?"]
)
def test_trivial_prompts_score_low(text):
    assert complexity(text) < 0.15


def test_tasks_of_several_steps_score_high():
    assert 0.8 < complexity(TASK) < complexity(TASK * 100) < complexity(TASK * 1000)


def test_only_the_ends_of_a_long_text_are_read():
    edge = TASK * 5
    assert complexity(edge + "why? " * 1000 + edge) == complexity(edge + "1+2=3" * 1000 + edge)


@pytest.mark.parametrize("seed", ["1", "2"])
def test_another_process_agrees_and_needs_no_numpy(seed):
    code = (
        "import sys; from dragoman.routing.complexity import complexity;"
        "print(complexity(sys.argv[1]), 'numpy' in sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, TASK], env={"PYTHONHASHSEED": seed}, text=True
    )
    assert printed.split() == [str(complexity(TASK)), "False"]


@needs_shared
def test_fitting_ranks_prompts_that_it_has_not_seen():
    from threadpoolctl import threadpool_limits

    from tools.fit_complexity import apgr, fit, leads, read, split

    training, test = split(read(SHARED / "routing/outcomes.jsonl.gz"))
    with threadpool_limits(1):
        assert apgr(leads(fit(training), test), test) >= 0.68


@needs_shared
def test_the_shipped_weights_spread_and_rank_the_fitted_prompts():
    with gzip.open(SHARED / "routing/outcomes.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = {row["prompt"]: row for row in map(json.loads, islice(lines, 0, None, 6))}
    scores = {prompt: complexity(prompt) for prompt in rows}
    assert len(set(scores.values())) > 0.99 * len(rows)
    fifths = [[rows[prompt] for prompt in rows if int(scores[prompt] * 5) == fifth] for fifth in range(5)]
    assert all(0.12 < len(fifth) / len(rows) < 0.28 for fifth in fifths)
    gains = [mean(row["strong_right"] - row["weak_right"] for row in fifth) for fifth in fifths]
    assert gains == sorted(gains)
