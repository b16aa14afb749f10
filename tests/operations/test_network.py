"""TLS, proxies on the way out, and a path prefix on the way in."""

import base64
import contextlib
import http.client
import select
import socket
import socketserver
import ssl
import threading

import pytest
from yarl import URL

from dragoman.providers.egress import _covers
from tests.operations.support import certificate, config_for
from tests.support.dialects import ask, says
from tests.support.gateway import ADMIN_KEY, Client, Gateway, command
from tests.support.ports import free_ports
from tests.support.provider import Answer
from tests.support.waiting import eventually


class Proxy(socketserver.BaseRequestHandler):
    """Takes every tunnel to the gateway's own TLS port, and every other request to the mock provider."""

    def handle(self):
        data = self.request.recv(2**16)
        self.server.seen.append(data.decode(errors="replace"))
        tunnel = data.startswith(b"CONNECT")
        port = self.server.tls_port if tunnel else self.server.plain_port
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n") if tunnel else far.sendall(data)
            while True:
                source = select.select([self.request, far], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    break
                (self.request if source is far else far).sendall(data)


@pytest.fixture(scope="module")
def proxy(running_provider):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        server.seen, server.daemon_threads = [], True
        server.plain_port, [server.tls_port] = URL(running_provider.url).port, free_ports(1)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def gateway(running_provider, proxy, tmp_path_factory):
    """Its client uses the plain port that commands do."""
    home = tmp_path_factory.mktemp("network")
    chain, _ = certificate(home)
    settings = f"""
        tls_cert = "cert.pem"
        tls_key = "cert.key"
        public_url = "https://example.invalid/llm/"
        [providers.plain]
        dialect = "openai-chat"
        base_url = "http://provider.invalid/v1"
        [providers.tunnelled]
        dialect = "openai-chat"
        base_url = "https://provider.invalid/v1"
        api_key = "{ADMIN_KEY}"
        [routes]
        inner = "openai-chat/m"
        [media]
        allow_networks = ["192.0.2.1"]
    """
    address = f"http://me:p%40ss@127.0.0.1:{proxy.server_address[1]}"
    variables = {"HTTP_PROXY": address, "https_proxy": address, "CURL_CA_BUNDLE": str(chain)}
    config = config_for(running_provider, settings)
    with Gateway(home, config, port=proxy.tls_port, wait=False, **variables) as gateway:
        eventually(lambda: "listening on https://" in gateway.output)
        Client.__init__(gateway, URL((gateway.data_dir / "gateway.url").read_text()).port, ADMIN_KEY)
        yield gateway


@pytest.mark.parametrize(
    ("model", "line"),
    [
        ("plain/m", "POST http://provider.invalid/v1/chat"),
        ("tunnelled/inner", "CONNECT provider.invalid:443"),
    ],
)
def test_providers_are_reached_through_the_proxy(gateway, provider, proxy, model, line):
    proxy.seen.clear()
    assert ask(gateway, "gemini", model, True).outcome.text == "Hi"
    [seen] = proxy.seen  # The call to loopback went straight there.
    assert seen.startswith(line) and base64.b64encode(b"me:p@ss").decode() in seen


def test_media_goes_through_the_proxy_and_each_redirect_is_checked(gateway, provider, proxy):
    def show(url):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        return ask(gateway, "openai-chat", "bedrock/m", messages=[{"role": "user", "content": content}])

    proxy.seen.clear()
    provider.answer(Answer([b"\x89PNG\r\n\x1a\n"], headers={"content-type": "image/png"}), says("Hi"))
    assert show("http://192.0.2.1/a.png").status == 200
    assert proxy.seen[0].startswith("GET http://192.0.2.1/a.png")
    for target in ("http://192.0.2.2/", provider.url):
        provider.answer(Answer([""], 302, {"location": target}))
        assert "private address" in show("http://192.0.2.1/b.png").text and len(provider.seen) == 1


@pytest.mark.parametrize(
    ("entry", "covered"),
    [("*", "abc"), (".corp.test", "a"), ("corp.test", "a"), ("corp.test:8443", ""), ("10.0.0.0/8", "c")],
)
def test_no_proxy_entries(entry, covered):
    urls = {"a": "https://llm.CORP.test", "b": "https://notcorp.test", "c": "http://10.1.2.3:8000"}
    assert "".join(name for name, url in urls.items() if _covers(entry, URL(url))) == covered


def test_links_carry_the_public_prefix_whether_or_not_the_proxy_takes_it_off(gateway):
    headers = {"X-Goog-Upload-Protocol": "resumable", "X-Goog-Upload-Command": "start"}
    for prefix in ("", "/llm"):
        url = URL(gateway.post(f"{prefix}/upload/v1beta/files", {}, headers).headers["X-Goog-Upload-URL"])
        assert str(url).startswith("https://example.invalid/llm/upload/v1beta/")
        done = {"X-Goog-Upload-Command": "upload, finalize", "X-Goog-Upload-Offset": "0"}
        file = gateway.post(url.raw_path_qs, b"text", done).json["file"]
        assert file["uri"] == f"https://example.invalid/llm/v1beta/{file['name']}"
    assert gateway.get("/llm/console").headers["Location"].startswith("console/sign-in")


def test_commands_find_a_gateway_that_serves_tls(gateway):
    result = command(gateway.home, "keys", "list", "--data-dir", "data", DRAGOMAN_ADMIN_KEY=ADMIN_KEY)
    assert result.returncode == 0, result.stderr


def test_a_renewed_certificate_is_taken_up(gateway, proxy):
    chain, key = certificate(gateway.home, "renewed")
    context = ssl.create_default_context(cafile=chain)
    key.replace(gateway.home / "cert.key")
    chain.replace(gateway.home / "cert.pem")

    def is_trusted():
        client = http.client.HTTPSConnection("127.0.0.1", proxy.tls_port, context=context)
        with contextlib.closing(client), contextlib.suppress(ssl.SSLCertVerificationError):
            client.request("GET", "/ready")
            return client.getresponse().status == 200

    eventually(is_trusted)


def test_a_key_of_another_certificate_is_named(tmp_path):
    (chain, _), (_, key) = certificate(tmp_path), certificate(tmp_path, "other")
    result = command(tmp_path, "serve", "--port", "0", "--tls-cert", chain, "--tls-key", key)
    assert result.returncode == 1 and f"{key} is not the key of {chain}" in result.stderr
