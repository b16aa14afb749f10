"""Signature Version 4, with credentials from botocore's chain.

https://docs.aws.amazon.com/IAM/latest/UserGuide/reference_sigv-create-signed-request.html
"""

import asyncio
import hmac
import time
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote

from dragoman.providers.clouds.credentials import CloudRemote
from dragoman.providers.transport import Address

_SERVICE = "bedrock"
_LARGE_BODY = 2**19  # Hashing more would hold up other calls.


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None


class AwsRemote(CloudRemote[Keys]):
    extra = "aws"
    library = "botocore"
    advice = "set api_key, or give the gateway AWS credentials"

    _source: Any = None

    def fetch(self) -> Keys:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        # Keys from a file do not renew themselves, so the file is read again.
        if not hasattr(self._source, "refresh_needed"):
            session = Session(profile=self.provider.config.aws_profile)
            session.set_config_variable("region", self.provider.config.region)
            self._source = session.get_credentials()
        if self._source is None:
            raise NoCredentialsError
        frozen = self._source.get_frozen_credentials()
        return Keys(frozen.access_key, frozen.secret_key, frozen.token)

    def secrets(self, credential: Keys) -> Keys:
        return credential

    async def authorisation(self, credential: Keys, address: Address, data: bytes) -> dict[str, str]:
        digest = await asyncio.to_thread(sha256, data) if len(data) > _LARGE_BODY else sha256(data)
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        added = {"x-amz-date": moment} | (
            {"x-amz-security-token": credential.token} if credential.token else {}
        )
        signed = {"content-type": address.headers["Content-Type"], "host": address.headers["Host"], **added}
        names = ";".join(signed)
        lines = "".join(f"{name}:{value}\n" for name, value in signed.items())
        # The path is escaped a second time, as for every service but S3.
        canonical = "\n".join(
            ("POST", quote(address.request.url.raw_path), "", lines, names, digest.hexdigest())
        )
        scope = f"{moment[:8]}/{self.provider.config.region}/{_SERVICE}/aws4_request"
        statement = f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{sha256(canonical.encode()).hexdigest()}"
        signature = hmac.digest(
            _signing_key(credential.secret_key, scope), statement.encode(), "sha256"
        ).hex()
        proof = f"Credential={credential.access_key}/{scope}, SignedHeaders={names}, Signature={signature}"
        return {**added, "Authorization": f"AWS4-HMAC-SHA256 {proof}"}


@lru_cache(maxsize=16)
def _signing_key(secret_key: str, scope: str) -> bytes:
    key = f"AWS4{secret_key}".encode()
    for step in scope.split("/"):
        key = hmac.digest(key, step.encode(), "sha256")
    return key
