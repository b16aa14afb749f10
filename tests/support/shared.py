"""Reference material that lies beside the checkout, where there is any."""

import gzip
import json
from functools import cache

import pytest

from tests.support.gateway import ROOT

SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the recordings and specs in ../shared")


@cache
def recordings(name):
    with gzip.open(SHARED / "recordings" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
