"""Embeddings pass through undecoded, so what is not a list of numbers must still be caught."""

import base64
import json
import struct

import pytest
from msgspec import Raw

from dragoman.core.errors import GatewayError
from dragoman.dialects.common import vectors
from dragoman.dialects.common.wire import encode

NUMBERS = [0.5, -0.25, 2.0]
PACKED = json.dumps(base64.b64encode(struct.pack("<3f", *NUMBERS)).decode()).encode()


@pytest.mark.parametrize("sent", [b"[0.5,-0.25,2]", b"[\r\n\t0.5,\n  -2.5E-1,\n  2e0\n]", PACKED])
def test_every_form_gives_the_same_numbers_on_one_line(sent):
    vector = vectors.read_vector(Raw(sent))

    written = encode(vectors.as_json(vector))
    assert json.loads(written) == vectors.as_floats(vector) == NUMBERS
    assert len(written.split()) == 1
    assert encode(vectors.as_base64(vector)) == PACKED
    assert vectors.dimensions_of(vector) == 3


@pytest.mark.parametrize(
    "sent", [b"null", b"1", b"{}", b"[1,null]", b"[true]", b"[false]", b'["1"]', b"[[1]]", b"[{}]", b'"AAA="']
)
def test_anything_else_is_the_providers_fault(sent):
    with pytest.raises(GatewayError, match="sent an embedding that is not"):
        vectors.read_vector(Raw(sent))


@pytest.mark.parametrize("sent", [b"[1e39]", b"[1e999]"])
def test_a_number_too_large_for_32_bits_is_not_packed(sent):
    with pytest.raises(GatewayError, match="out of range"):
        vectors.as_base64(vectors.read_vector(Raw(sent)))


def test_an_empty_vector_is_seen_to_be_empty():
    assert not vectors.read_vector(Raw(b"[ ]"))
