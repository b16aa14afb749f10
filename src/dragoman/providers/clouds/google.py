"""OAuth tokens from google-auth's Application Default Credentials."""

from functools import partial
from typing import Any, NamedTuple

from dragoman.providers.clouds.credentials import CloudRemote
from dragoman.providers.transport import Address

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TIMEOUT_SECONDS = 15


class Token(NamedTuple):
    value: str
    quota_project: str | None


class GoogleRemote(CloudRemote[Token]):
    extra = "vertex"
    library = "google"
    advice = "set api_key, or give the gateway Application Default Credentials"

    _source: Any = None

    def fetch(self) -> Token:
        import google.auth
        from google.auth.transport.requests import Request

        source, self._source = self._source, None  # After a failure, the credentials are looked up anew.
        if source is None:
            source, _ = google.auth.default(_SCOPES)
        if not source.valid:
            source.refresh(partial(Request(), timeout=_TIMEOUT_SECONDS))
        self._source = source
        return Token(source.token, source.quota_project_id)

    def secrets(self, credential: Token) -> tuple[str]:
        return (credential.value,)

    async def authorisation(self, credential: Token, address: Address, data: bytes) -> dict[str, str]:
        billed = {"x-goog-user-project": credential.quota_project} if credential.quota_project else {}
        return {"Authorization": f"Bearer {credential.value}", **billed}
