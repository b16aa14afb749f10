import signal

import pytest

from tests.support.accounts import admin
from tests.support.dialects import addressed, ask, hello, says
from tests.support.gateway import Gateway
from tests.support.outcomes import READERS
from tests.support.routes import vendor
from tests.support.waiting import eventually

ONLY_B = '[providers.b]\ndialect = "gemini"\nbase_url = "{url}"\n[routes]\nchat = "b/m"\n'


@pytest.mark.parametrize("way", ["api", "signal", "saving"])
def test_a_reload_lets_open_streams_finish(tmp_path, providers, provider, backup, way):
    provider.answer(says("One", 1, " two", 2 if way == "saving" else 0))
    with Gateway(tmp_path, providers + '[routes]\nchat = "a/m"') as gateway:
        open_stream = gateway.open("POST", *addressed("gemini", "chat", hello("gemini"), True)).getresponse()
        (tmp_path / "config.toml").write_text(ONLY_B.format(url=backup.url))
        if way == "api":
            assert admin(gateway, "POST", "/reload") == {"warnings": []}
        else:
            if way == "signal":
                gateway.process.send_signal(signal.SIGHUP)
            eventually(lambda: "Reloaded" in gateway.output)
        assert vendor(ask(gateway, "gemini", "chat")) == "b" and ask(gateway, "gemini", "a/m").status == 404
        outcome = READERS["gemini"](open_stream.read().decode())
        assert (outcome.text, outcome.error) == ("One two", None)


def test_a_bad_file_leaves_the_old_config_running(tmp_path, providers, provider):
    with Gateway(tmp_path, providers + '[routes]\nchat = "a/m"') as gateway:
        for text, problem in [
            ("[routes", "config.toml"),
            ("[routing]\ncooldwn = 1", "did you mean cooldown"),
            ('[routes]\nchat = "gone/m"', "gone"),
            ('[safety]\nmodel = "gone/m"', "gone"),
        ]:
            (tmp_path / "config.toml").write_text(text)
            refusal = gateway.post("/admin/reload", None)
            assert refusal.status == 400 and problem in refusal.text
            assert vendor(ask(gateway, "gemini", "chat")) == "a"
        (tmp_path / "config.toml").write_text(providers + "[files]\nproject_quota_mb = 7")
        assert admin(gateway, "POST", "/reload")["warnings"] == ["[files] takes effect at the next start"]
