import asyncio
import contextlib
import sys

import pytest

from dragoman.accounts.books import AdminKey, open_books
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config, ConfigError
from dragoman.catalog.config_file import parse_config
from dragoman.core.calls import Call
from dragoman.gateway import pipeline
from dragoman.store.site import Site
from dragoman.telemetry.observer import open_telemetry
from dragoman.telemetry.tally import MOST_ANSWERING_MODELS, MOST_FAILING_MODELS
from dragoman.telemetry.workers import Worker
from tests.support import batches
from tests.support.accounts import new_key
from tests.support.dialects import addressed, ask, chat_chunk, hello, says
from tests.support.gateway import Gateway
from tests.support.provider import stream, whole
from tests.support.waiting import eventually
from tests.telemetry.conftest import Scrape

SCRAPE_KEY = "a-key-for-scraping"


@pytest.fixture(scope="module")
def gateway(models, tmp_path_factory):
    config = f'{models}\n[telemetry]\nmetrics_key = "{SCRAPE_KEY}"\nlog_calls = true'
    with Gateway(tmp_path_factory.mktemp("metrics"), config) as gateway:
        yield gateway


def scrape(gateway):
    response = gateway.get("/metrics", key=SCRAPE_KEY)
    assert response.status == 200, response.text
    return Scrape(response.text)


def test_only_the_admin_and_the_scrape_key_read_metrics(gateway):
    keys = [gateway.key, SCRAPE_KEY, new_key(gateway)["key"], "wrong", ""]
    assert [gateway.get("/metrics", key=key).status for key in keys] == [200, 200, 403, 401, 401]
    assert [gateway.get(path, key=SCRAPE_KEY).status for path in ("/v1/models", "/admin/keys")] == [401, 401]
    assert scrape(gateway)("dragoman_http_errors_total", status="401", code="invalid_api_key") == 3
    opened = gateway.get("/metrics", {"Accept": "application/openmetrics-text; version=1.0.0"})
    assert "openmetrics" in opened.headers["content-type"] and opened.text.endswith("# EOF\n")


def test_calls_tokens_cost_and_times_are_counted(gateway, provider):
    for streamed in (False, True, True):
        assert ask(gateway, "gemini", "openai-chat/priced", streamed).status == 200
    seen, where = scrape(gateway), {"provider": "openai-chat", "model": "openai-chat/priced"}
    assert seen("dragoman_requests_total", operation="generate", status="200", **where) == 3
    assert seen("dragoman_attempts_total", **where) == 3
    assert seen("dragoman_input_tokens_total", **where) == 30
    assert seen("dragoman_output_tokens_total", **where) == 15
    assert seen("dragoman_cost_usd_total", **where) == 0.00009
    assert seen("dragoman_request_duration_seconds_bucket", le="320.0", **where) == 3
    assert seen("dragoman_request_duration_seconds_sum", **where) > 0
    assert seen("dragoman_time_to_first_output_seconds_count", **where) == 2
    assert seen("process_cpu_seconds_total") > 0 and seen("dragoman_workers") == 1
    assert sys.platform != "linux" or seen("process_resident_memory_bytes") > 2**20


def test_failovers_errors_health_losses_and_cache_hits_are_counted(gateway, provider):
    assert ask(gateway, "openai-chat", "sturdy").status == 200
    assert ask(gateway, "openai-chat", "nowhere").status == 404
    assert ask(gateway, "openai-chat", "anthropic/lossy", seed=1).dropped == ["seed"]
    for _ in range(3):
        ask(gateway, "openai-chat", "remembered")
    seen = scrape(gateway)
    assert seen("dragoman_failovers_total") == seen("dragoman_failovers_total", model="down/m") == 1
    assert seen("dragoman_attempts_total", provider="down", status="503") == 1
    assert seen("dragoman_unpriced_requests_total", model="openai-chat/backup") == 1
    health = {each.labels["model"]: each.value for each in seen.samples if "health" in each.name}
    assert (health["down/m"], health["openai-chat/backup"]) == (0, 1)
    assert seen("dragoman_errors_total", model="", code="model_not_found") == 1
    assert seen("dragoman_losses_total", model="anthropic/lossy", side="request", kind="dropped") == 1
    assert [seen("dragoman_response_cache_lookups_total", result=each) for each in ("hit", "miss")] == [2, 1]


def test_a_stream_is_in_flight_until_its_client_leaves(gateway, provider):
    provider.answer(stream(chat_chunk(content="Hi"), 600))
    connection = gateway.open(
        "POST", *addressed("openai-chat", "openai-chat/slow", hello("openai-chat"), True)
    )
    response = connection.getresponse()
    assert scrape(gateway)("dragoman_requests_in_flight") == 1
    response.close()
    connection.close()
    eventually(lambda: scrape(gateway)("dragoman_requests_total", model="openai-chat/slow", status="499"))
    assert scrape(gateway)("dragoman_requests_in_flight") == 0


def test_batch_items_and_background_turns_count(gateway, provider):
    key = gateway.key
    batches.ended(gateway, key, batches.start(gateway, key, ["a", "b"], model="openai-chat/batched"))
    gateway.post("/v1/responses", {"model": "openai-chat/later", "input": "Hi", "background": True})
    eventually(lambda: scrape(gateway)("dragoman_requests_total", model="openai-chat/later") == 1)
    assert scrape(gateway)("dragoman_requests_total", model="openai-chat/batched") == 2


def test_names_stay_text_in_metrics_and_in_the_log(gateway, provider):
    name = 'openai-chat/a"} 1 \\n<b>'
    assert ask(gateway, "openai-chat", name).status == 200
    assert scrape(gateway)("dragoman_requests_total", model=name) == 1
    forged = ask(gateway, "openai-chat", "x\nERROR forged \x1b[2J\u202e")
    [line] = [each for each in gateway.output.split("\n") if forged.headers["x-request-id"] in each]
    assert " INFO call id=req_" in line and "status=404" in line and "forged" in line and line.isprintable()
    assert f"Console: {gateway.url}/console" in gateway.output


def test_clients_and_providers_cannot_add_series_without_end(gateway, provider):
    provider.answer(lambda seen: whole({"error": {"message": "No", "code": seen.body["model"]}}, 400))
    for number in range(MOST_FAILING_MODELS + 20):
        ask(gateway, "openai-chat", f"openai-chat/typo-{number}")
    provider.answer(says("Hi"))
    ask(gateway, "openai-chat", "openai-chat/real")
    seen = scrape(gateway)
    assert sum("typo" in name for name in seen.values("model")) <= MOST_FAILING_MODELS
    assert sum("typo" in name for name in seen.values("code")) <= 50
    assert seen("dragoman_requests_total", status="400") == MOST_FAILING_MODELS + 20
    assert seen("dragoman_requests_total", model="openai-chat/real") == 1


@contextlib.asynccontextmanager
async def worker(folder, slot, count=2, run=1):
    """Yields a function that records calls of some models, and then scrapes."""
    (own := folder / f"books-{slot}").mkdir(exist_ok=True)
    gateway = pipeline.Gateway(Catalog(Config(), {}), own, Config())
    async with (
        open_books(Site(own), AdminKey("key"), Config()) as books,
        open_telemetry(gateway, books, folder, Worker(slot, count, run)) as telemetry,
    ):

        async def serve(*models, scraping=True):
            for model in models:
                with books.ledger.recording(
                    Tab(books.directory, books.directory.admin, Call("gemini"))
                ) as tab:
                    tab.call.operation, tab.call.model = "generate", model
            return scraping and Scrape((await telemetry.scrape(""))[0].decode())

        yield serve
    await gateway.close()


def test_every_worker_gives_the_sums_of_all_and_they_never_fall(tmp_path):
    total = "dragoman_requests_total"

    async def run():
        async with worker(tmp_path, 0) as first:
            async with worker(tmp_path, 1) as second:
                assert (await first("p/a", "p/a"))(total) == 2
                seen = await second("p/a", "p/b")
                assert (seen(total, model="p/a"), seen(total), seen("dragoman_workers")) == (3, 4, 2)
                assert (await first())("dragoman_request_duration_seconds_count") == 4
                await second("p/b", scraping=False)
                async with asyncio.timeout(20):
                    while (await first())(total) != 5:
                        await asyncio.sleep(0.1)
                await second("p/b", scraping=False)
            seen = await first()
            assert (seen(total), seen("dragoman_workers")) == (6, 1)
            async with worker(tmp_path, 1) as replacement:
                assert (await replacement("p/b"))(total) == 7
        async with worker(tmp_path, 0, run=2) as restarted:
            assert (await restarted("p/a"))(total) == 1

    asyncio.run(run())


def test_models_that_answer_are_capped_too_and_a_lone_worker_writes_no_file(tmp_path):
    async def run():
        async with worker(tmp_path, 0, count=1) as serve:
            return await serve(*(f"p/{number}" for number in range(1000)))

    seen = asyncio.run(run())
    assert len(seen.values("model")) == MOST_ANSWERING_MODELS + 1
    assert seen("dragoman_requests_total", provider="p", model="other") == 1000 - MOST_ANSWERING_MODELS
    assert not (tmp_path / "metrics").exists()


def test_settings_take_any_letter_case_and_errors_show_no_secret():
    assert parse_config('[telemetry]\nlog_format = "JSON"', {}).telemetry.log_format == "json"
    for line, expected in [
        ('log_format = "xml"', "expected one of text, json"),
        ('metrics_key = "two secrets"', "telemetry.metrics_key"),
        ('otlp_headers = { key = "secret\\nX: 1" }', "telemetry.otlp_headers"),
    ]:
        with pytest.raises(ConfigError, match=expected) as error:
            parse_config(f"[telemetry]\n{line}", {})
        assert "secret" not in str(error.value)
