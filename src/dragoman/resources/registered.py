"""Files that stay in a bucket. The gateway's credentials read them only where the operator allows."""

import re
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from dragoman.catalog.config import FilesConfig
from dragoman.core.errors import invalid

_IN_BUCKET = re.compile(r"(gs|s3)://([a-z0-9][a-z0-9._-]{1,220})/(.{1,1024})")
_PUBLIC = {"gs": "https://storage.googleapis.com/{}/{}", "s3": "https://{}.s3.amazonaws.com/{}"}
_RETRIES = {"max_retries": 1, "retry_timeout": timedelta(seconds=5)}


def check_uri(uri: str, field: str) -> None:
    found = _IN_BUCKET.fullmatch(uri)
    # Dots could lead out of an allowed prefix.
    in_bucket = found and not {"", ".", ".."} & set(found[3].split("/"))
    if not uri.isprintable() or not (in_bucket or re.fullmatch(r"https?://\S{1,4000}", uri)):
        raise invalid(field, "expected the address of one object: gs://, s3:// or https://")


def is_allowed(uri: str, config: FilesConfig) -> bool:
    return any(uri.startswith(prefix.rstrip("/") + "/") for prefix in config.registered_prefixes)


def public_url(uri: str) -> str:
    """Where anyone could read it, if its owner has made it public."""
    found = _IN_BUCKET.fullmatch(uri)
    return _PUBLIC[found[1]].format(found[2], quote(found[3])) if found else uri


async def size_of(uri: str, field: str) -> int:
    return int((await _open(uri, field, head=True)).meta["size"])


async def read(uri: str, field: str, most: int) -> bytes | None:
    """None if it is larger than `most`."""
    from obstore.exceptions import BaseError

    found = await _open(uri, field, head=False)
    try:
        return bytes(await found.bytes_async()) if found.meta["size"] <= most else None
    except (BaseError, OSError):
        raise invalid(field, f"{uri} could not be read to its end") from None


async def _open(uri: str, field: str, head: bool) -> Any:
    from obstore.exceptions import BaseError
    from obstore.store import from_url

    scheme, _, bucket, path = uri.split("/", 3)
    try:
        store = from_url(f"{scheme}//{bucket}", retry_config=_RETRIES)  # type: ignore[call-overload]
        return await store.get_async(path, options={"head": head})
    except FileNotFoundError:
        raise invalid(field, f"{uri} does not exist") from None
    except (BaseError, OSError):  # Their messages can quote the credentials' replies.
        raise invalid(field, f"the gateway's cloud credentials cannot read {uri}") from None
