"""The storage URL, which says all that it takes to reach a bucket."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from dragoman.core.errors import Fault, GatewayError

if TYPE_CHECKING:
    from obstore.store import ObjectStore, RetryConfig

_FORM = "s3://KEY:SECRET@bucket/prefix?endpoint=https://host&region=name, or file:///shared/folder"
_RETRIES: "RetryConfig" = {"max_retries": 4, "retry_timeout": timedelta(seconds=10)}


def _wrong(problem: str) -> GatewayError:
    return GatewayError(Fault.INVALID, f"The storage URL {problem}. It must look like {_FORM}")


def open_bucket(text: str) -> "ObjectStore":
    """What the URL leaves out comes from the usual AWS variables, or the machine's role."""
    try:
        return _open(text)
    except ValueError:  # Its message could quote the secret.
        raise _wrong("has a prefix, an endpoint or a character that cannot be used") from None


def _open(text: str) -> "ObjectStore":
    from obstore.store import LocalStore, S3Store

    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() == "file" and rest.startswith("/"):
        (folder := Path(unquote(rest))).mkdir(mode=0o700, parents=True, exist_ok=True)
        return LocalStore(folder, automatic_cleanup=True)
    # Split by hand, as AWS's secrets hold slashes, which people paste as they are.
    address, _, query = rest.partition("?")
    credentials, _, place = address.rpartition("@")
    bucket, _, prefix = place.partition("/")
    if scheme.lower() != "s3" or not bucket or ":" in bucket:
        raise _wrong("names no bucket")
    config: dict[str, Any] = {name.lower().removesuffix("_url"): value for name, value in parse_qsl(query)}
    if config.keys() - {"endpoint", "region"}:
        raise _wrong("takes only the parameters endpoint and region")
    endpoint = urlsplit(config.get("endpoint", "https://default"))
    if endpoint.scheme not in ("http", "https") or not endpoint.hostname:
        raise _wrong("needs an endpoint that starts with http:// or https://")
    if credentials:
        key, _, secret = credentials.partition(":")
        config |= {"access_key_id": unquote(key), "secret_access_key": unquote(secret)}
    return S3Store(
        bucket,
        prefix=unquote(prefix).strip("/") or None,
        client_options={"allow_http": True},  # Only an endpoint that the operator wrote so.
        retry_config=_RETRIES,
        **config,
    )
