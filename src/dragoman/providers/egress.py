"""The way out that the environment names: proxies, and certificate authorities."""

import contextlib
import logging
import os
from base64 import b64encode
from functools import cache
from ipaddress import ip_address, ip_network
from urllib.request import getproxies_environment

from aiohttp import connector
from yarl import URL

# Each library reads some of these, and none reads all.
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

_logger = logging.getLogger("dragoman")


@cache
def trust_named_authorities() -> None:
    for name in [name for name in _BUNDLE_VARIABLES if os.environ.get(name)]:
        path = os.environ[name]
        try:
            if os.path.isdir(path):
                connector._SSL_CONTEXT_VERIFIED.load_verify_locations(capath=path)
                continue
            if name != "SSL_CERT_FILE" or not os.path.isfile(path):  # OpenSSL has read that one already.
                connector._SSL_CONTEXT_VERIFIED.load_verify_locations(path)
        except OSError:
            _logger.warning("%s is ignored: %s is not a readable file of PEM certificates", name, path)
        else:
            for other in _BUNDLE_VARIABLES:
                os.environ.setdefault(other, path)


@cache
def _settings() -> tuple[dict[str, URL], list[str]]:
    named, proxies = getproxies_environment(), {}
    for scheme in ("http", "https"):
        if text := named.get(scheme, "").strip():
            with contextlib.suppress(ValueError):
                url = URL(text if "://" in text else f"http://{text}")
                if url.scheme in ("http", "https") and url.host:
                    proxies[scheme] = url
            if scheme not in proxies:  # Its value may hold a password.
                _logger.warning("%s_PROXY is ignored: expected an http or https URL", scheme.upper())
    return proxies, [
        "localhost",
        "127.0.0.0/8",
        "::1",
        *named.get("no", "").lower().replace(",", " ").split(),
    ]


def proxy_for(address: URL | str) -> URL | None:
    proxies, exceptions = _settings()
    if not proxies:
        return None
    url = URL(address)
    return None if any(_covers(entry, url) for entry in exceptions) else proxies.get(url.scheme)


def _covers(entry: str, url: URL) -> bool:
    host = (url.raw_host or "").lower().rstrip(".")
    with contextlib.suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    name = entry.lstrip("*.")
    return entry == "*" or any(
        f".{form}".endswith(f".{name}") for form in (host, f"{url.host_subcomponent}:{url.port}")
    )


def proxy_headers(proxy: URL) -> dict[str, str]:
    if proxy.user is None:
        return {}
    secret = f"{proxy.user}:{proxy.password or ''}".encode()
    return {"Proxy-Authorization": f"Basic {b64encode(secret).decode()}"}
