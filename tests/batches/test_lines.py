import asyncio

from dragoman.jobs.lines import read_items


def test_items_do_not_depend_on_where_the_file_is_split():
    data = b"\xef\xbb\xbfone\r\n\r\ntwo\rthree\n \n\nmuch too long a line\nfour"

    async def read(size):
        async def pieces():
            for at in range(0, len(data), size):
                yield data[at : at + size]

        found = [item async for items in read_items(pieces(), 10) for item in items]
        return [(item.position, item.number, item.too_long or item.line) for item in found]

    expected = [(0, 1, b"one"), (1, 3, b"two"), (2, 4, b"three"), (3, 7, True), (4, 8, b"four")]
    for size in range(1, len(data) + 1):
        assert asyncio.run(read(size)) == expected
