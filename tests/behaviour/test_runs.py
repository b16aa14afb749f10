"""Reading a run of like frames at a stroke gives what reading them one by one does."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.core.losses import Losses
from dragoman.dialects.common.reader import ReadOptions
from dragoman.dialects.openai_chat.read_reply import ChatReader
from tests.support.dialects import chat_chunk

texts = st.sampled_from(["a", "", "m", "content", '"},"x":"', '","', "\n", "é😀", '"obfuscation":'])
plain = texts.map(lambda text: chat_chunk(content=text))
odd = st.one_of(
    texts.map(lambda text: chat_chunk(reasoning_content=text)),
    texts.map(lambda text: chat_chunk(content=text, reasoning_content=text)),
    texts.map(lambda text: chat_chunk("length", content=text)),
    st.just(chat_chunk(content=None)),
    st.just({"error": {"message": "a"}}),
)
runs = st.lists(st.one_of(st.lists(plain, min_size=9, max_size=14), st.lists(odd, max_size=3)), max_size=5)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(runs, st.booleans(), st.booleans(), st.booleans())
def test_a_burst_reads_like_its_frames(runs, padded, escaped, relay):
    chunks = [chunk for run in runs for chunk in run] + [chat_chunk("stop")]
    padding = [{"obfuscation": "x" * (at % 5)} if padded else {} for at in range(len(chunks))]
    frames = [
        f"data: {json.dumps(chunk | pad, ensure_ascii=escaped)}\n\n".encode()
        for chunk, pad in zip(chunks, padding, strict=True)
    ]

    def read(pieces):
        reader = ChatReader(ReadOptions("", Losses(), relay))
        events = [event for piece in (*pieces, b"") if not reader.done for event in reader.feed(piece)]
        return repr(events), reader.output_size, [track.answer for track in reader.tracks.values()]

    assert read([b"".join(frames)]) == read(frames)
