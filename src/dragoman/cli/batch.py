"""`dragoman batch`. The gateway runs the batch; a file beside the results remembers which one it is."""

import asyncio
import contextlib
import hashlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from dragoman.cli.admin_client import AdminClient, Refused, connected
from dragoman.cli.batch_forms import Form, Status, form_of
from dragoman.cli.options import Common
from dragoman.cli.output import money
from dragoman.cli.progress import progress
from dragoman.cli.terminal import INTERRUPTED, PARTLY_DONE, CommandError, one_line, warn
from dragoman.cli.visits import BATCH, Access, ticket, visit

_POLL_SECONDS = 0.25
_MOST_MODELS_CHECKED = 50


class Bookmark(Struct):
    digest: str
    label: str
    models: list[str] = []  # Those that the gateway had at the start.
    # Set before the batch is asked for, so that one whose reply was lost is found, and not made twice.
    newest_before: str | None = None
    batch: str | None = None


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


@contextlib.contextmanager
def _replacing(path: Path, draft_ending: str) -> Iterator[BinaryIO]:
    """A crash leaves the old file or the new one, never a part."""
    with (draft := _beside(path, draft_ending)).open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def run_batch(
    file: Path,
    output: Path | None,
    model: str | None,
    config: Path | None,
    common: Common,
    *,
    overwrite: bool,
    cancel: bool,
) -> int:
    form = form_of(file, model)
    output = output or file.with_name(f"{file.stem}.results.jsonl")
    if (
        output.resolve() == file.resolve()
        or not output.parent.is_dir()
        or (output.exists() and not output.is_file())
    ):
        raise CommandError(
            f"--output: expected a file other than the input, in a folder that exists, not {output}"
        )
    lock = FileLock(_beside(output, ".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CommandError(f"another `dragoman batch` is writing {output}") from None
    try:
        job = Job(form, output, overwrite, cancel)
        with visit(common, config) as access:
            try:
                return asyncio.run(job.run(access, common))
            except KeyboardInterrupt:
                warn(
                    "interrupted. Run the same command to go on, or add --cancel. "
                    "A gateway from `dragoman serve` carries on meanwhile; "
                    "otherwise the calls in progress are finished now, and the rest wait."
                )
                return INTERRUPTED
    finally:
        lock.release()
        with contextlib.suppress(OSError):
            os.unlink(lock.lock_file)


class Job:
    def __init__(self, form: Form, output: Path, overwrite: bool, cancel: bool) -> None:
        self._form, self._output, self._cancel = form, output, cancel
        self._place = _beside(output, ".resume")
        self._models = sorted(form.models())
        with form.path.open("rb") as file:
            digest = f"{hashlib.file_digest(file, 'sha256').hexdigest()} {form.model or ''}"
        if self._place.exists():
            try:
                self._mark = msgspec.json.decode(self._place.read_bytes(), type=Bookmark)
            except msgspec.DecodeError:
                raise CommandError(f"{self._place} is damaged; delete it to start again") from None
            if self._mark.digest != digest and not cancel:
                raise CommandError(
                    f"the unfinished batch of {output} has another input or model; "
                    "end it with --cancel, or choose another --output"
                )
        elif cancel:
            raise CommandError(f"there is no unfinished batch for {output}")
        elif output.exists() and not overwrite:
            raise CommandError(f"{output} exists; add --overwrite to run, and pay for, the batch again")
        else:
            self._mark = Bookmark(digest, f"cli-{secrets.token_hex(6)}")

    async def run(self, access: Access, common: Common) -> int:
        async with connected(access) as client:
            if not self._cancel:
                await self._check_models(client)
            id = await self._batch_id(client)
            path = f"{self._form.collection}/{id}"
            try:
                if self._cancel:
                    await client.fetch("POST", path + self._form.cancel_suffix)
                with ticket(common, BATCH, id.rpartition("_")[2]):
                    status = await self._watch(client, path)
            except Refused as error:
                if error.status != 404:
                    raise
                raise CommandError(
                    f"this gateway and key do not know the batch of {self._place}; "
                    "use those that began it, or delete that file to start again"
                ) from None
            await self._download(client, status)
            cost = (
                f", cost {money((await self._usage(client))['cost_usd'])}"
                if access.is_admin and status.succeeded
                else ""
            )
        if status.problem:
            warn(status.problem)
        failed = status.total - status.succeeded
        print(
            one_line(
                f"{status.succeeded:,} succeeded, {failed:,} failed{cost}. Results are in {self._output}"
            )
        )
        return PARTLY_DONE if failed else 0

    async def _check_models(self, client: AdminClient) -> None:
        """Going on without the providers that it began with would fail every request that is left."""
        problems, names = {}, self._mark.models or self._models[:_MOST_MODELS_CHECKED]
        for name in names:
            try:
                await client.fetch("GET", f"/openai/v1/models/{quote(name, safe='')}")
            except Refused as error:
                problems[name] = error
        if problems and (self._mark.models or len(problems) == len(names)):
            raise next(iter(problems.values()))
        self._mark.models = [name for name in names if name not in problems]

    async def _batch_id(self, client: AdminClient) -> str:
        form, mark = self._form, self._mark
        if mark.batch:
            warn(f"going on with the batch {mark.batch}")
            return mark.batch
        page = await client.fetch("GET", form.collection, params={"limit": 100, "pageSize": 100})
        batches = page.get(form.listed_as, [])
        if mark.newest_before is not None:
            newer = (each for each in reversed(batches) if form.id_of(each) > mark.newest_before)
            mark.batch = next(
                (form.id_of(each) for each in newer if form.is_labelled(each, mark.label)), None
            )
        if mark.batch is None and self._cancel:
            self._place.unlink()
            raise CommandError("the batch had not begun, so there is nothing to cancel")
        if mark.batch is None:
            mark.newest_before = max(map(form.id_of, batches), default="")
            self._save()
            try:
                created = await form.create(client, mark.label, {"x-dragoman-tags": f"batch={mark.label}"})
            except Refused:
                self._place.unlink()
                raise
            mark.batch = form.id_of(created)
        self._save()
        return mark.batch

    def _save(self) -> None:
        with _replacing(self._place, ".new") as file:
            file.write(msgspec.json.encode(self._mark))

    async def _usage(self, client: AdminClient) -> dict[str, int]:
        usage: dict[str, int] = await client.call("GET", "/usage", tag=f"batch={self._mark.label}")
        return usage

    async def _watch(self, client: AdminClient, path: str) -> Status:
        with progress() as show:
            while True:
                status = self._form.status(await client.fetch("GET", path))
                done = status.succeeded + status.failed
                if not (status.ended or self._form.shows_progress) and client.access.is_admin:
                    usage = await self._usage(client)
                    done = min(usage["requests"] - usage["errors"], status.total)
                show(done, status.total, status.failed)
                if status.ended:
                    return status
                await asyncio.sleep(_POLL_SECONDS)

    async def _download(self, client: AdminClient, status: Status) -> None:
        with _replacing(self._output, ".part") as file:
            for path in status.results:
                async with client.open("GET", path) as reply:
                    async for piece in reply.content.iter_any():
                        file.write(piece)
        self._place.unlink()
