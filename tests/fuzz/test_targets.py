"""A short run of every fuzz target, the same each time, so that none can rot."""

from itertools import islice
from random import Random

import pytest

from dragoman.core.errors import GatewayError, malformed
from fuzz import http_api, seeds, translation
from fuzz.harness import Target, valid_json
from fuzz.serving import served
from fuzz.targets import TARGETS


def run(target, count):
    for data in (*target.seeds, *islice(target.inputs(Random(1)), count)):
        target.attempt(data)
    return target.findings


@pytest.mark.parametrize("name", TARGETS)
def test_changed_inputs_are_served_or_refused(name):
    count = 30 if name in ("config", "litellm") else 150
    assert run(TARGETS[name](), count) == {}


def test_changed_http_requests_are_served_or_refused():
    with served("sqlite") as (gateway, provider):
        assert run(http_api.target(gateway, provider), 40) == {}


@pytest.mark.parametrize("client", translation.CLIENTS)
def test_request_seeds_are_valid(client):
    for seed in seeds.requests(client):
        try:
            assert translation.CLIENTS[client][0](seed).messages
        except GatewayError as error:
            pytest.fail(f"{error.message} in {seed}")


def test_a_crash_and_broken_output_are_findings_but_a_refusal_is_not():
    def check(data):
        if data == b"refused":
            raise malformed("", "no")
        valid_json(data[: 9 // len(data)], "writer")

    target = Target(check, [])
    for data in (b"refused", b"1", b"", b"{"):
        target.attempt(data)

    assert [data for data, _ in target.findings.values()] == [b"", b"{"]
