"""The resources that the gateway keeps, as the dialects show them."""

import re
from typing import Literal

from msgspec import Struct

# A `held` file is not the client's to see: it is a cache's or a job's own content, or its hold on a file.
Purpose = Literal["prompt", "batch_output", "generated", "held"]
# How OpenAI's and Anthropic's clients know a file. Providers' own ids never have this form.
FILE_ID = re.compile(r"file[-_](dg[0-9a-f]{30})")


class File(Struct, frozen=True, kw_only=True):
    id: str
    created_at: float
    updated_at: float
    expires_at: float | None
    project: str
    key: str
    name: str | None  # Unique in the project; none once the file is deleted.
    blob: str
    purpose: Purpose = "prompt"
    source: Literal["uploaded", "generated", "registered"] = "uploaded"
    state: Literal["uploading", "processing", "active", "failed"] = "uploading"
    display_name: str = ""
    media_type: str = ""
    size: int = 0
    declared_size: int | None = None
    segments: tuple[int, ...] = ()
    sha256: str | None = None
    seconds: float | None = None  # Of video or audio.
    error: str | None = None
    location: str | None = None  # Of a registered file.
    upload_digest: str | None = None
    label: str | None = None  # What its uploader said it is for.


class Cache(Struct, frozen=True, kw_only=True):
    id: str
    created_at: float
    updated_at: float
    expires_at: float
    project: str
    model: str
    display_name: str
    tokens: dict[str, int]  # By modality.
