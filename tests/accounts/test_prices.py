"""The price function, and the bounds that are held before a call."""

import pytest

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config_file import parse_config
from dragoman.catalog.prices import cost, is_complete
from dragoman.core.usage import Usage

CONFIG = """
[providers.lab]
dialect = "gemini"
base_url = "http://127.0.0.1:1"

[models."lab/m"]
input_per_million = 1
output_per_million = 4
cache_read_per_million = 0.1
cache_write_1h_per_million = 2
input_audio_per_million = 3
cache_storage_per_million = 4.5
per_search = 0.01
per_video_second = 0.4
long_context = { above_tokens = 2_000_000, input_per_million = 2, output_per_million = 6 }
tiers.batch = { input_per_million = 0.5, output_per_million = 2 }
"""
MILLION = 10**6
pricing = Catalog(parse_config(CONFIG, {}), {}).target("lab/m").pricing


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage(MILLION, MILLION, reasoning=MILLION), 9),
        (Usage(cache_read=MILLION, cache_write_1h=MILLION), 2.1),
        (Usage(MILLION, prompt_modalities={"text": MILLION // 2, "audio": MILLION // 2}), 2),
        (Usage(3 * MILLION, MILLION), 12),
        (Usage(MILLION, MILLION, service_tier="batch"), 2.5),
        (Usage(searches=3, video_seconds=8), 3.23),
        (Usage(cache_token_seconds=MILLION * 1800), 2.25),
    ],
)
def test_each_bucket_has_its_rate_and_none_exceeds_the_hold(usage, dollars):
    billed = cost(pricing.at(1e9, usage.service_tier), usage)
    assert billed == round(dollars * 10**9)
    units = {name: getattr(usage, name) for name in ("searches", "video_seconds", "cache_token_seconds")}
    plain = Usage(usage.billed_input, usage.billed_output, **units)
    assert cost(pricing.ceiling(1e9, usage.service_tier), plain) >= billed


def test_a_unit_without_a_price_is_not_free():
    assert is_complete(pricing.at(), Usage(searches=1)) and not is_complete(pricing.at(), Usage(images=1))
