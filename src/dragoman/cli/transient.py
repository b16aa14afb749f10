"""The gateway that `run` and `batch` start when none is running. See visits.py."""

import asyncio
import sys
from pathlib import Path

from dragoman.accounts.records import new_secret
from dragoman.cli import places
from dragoman.cli.services import serving
from dragoman.cli.setup import load_catalog
from dragoman.cli.terminal import FAILED, CommandError, warn
from dragoman.cli.visits import BATCH, VISIT, has_tickets, subjects_of_tickets
from dragoman.core.errors import GatewayError
from dragoman.server import running

_POLL_SECONDS = 0.1
_FINISH_SECONDS = 600
_FOLDER_WAIT_SECONDS = 15


async def _serve(folder: Path, source: Path | None) -> None:
    config, catalog = load_catalog(source)
    stopped, address = running.stop_signal(), places.address_file(folder)
    known_key = places.existing_admin_key(folder)
    key, clock = known_key or new_secret(), asyncio.get_running_loop().time
    async with serving(config, catalog, folder, key, _FOLDER_WAIT_SECONDS) as (origin, services):
        if known_key is None:
            places.save_admin_key(folder, key)
        places.note_config(folder, source)
        needed_at = clock()
        # The second look, once the address is gone, is for a command that read it just before.
        while has_tickets(folder, VISIT) and not stopped.is_set():
            (draft := address.with_suffix(".new")).write_text(origin)
            draft.replace(address)
            while not stopped.is_set():
                await services.batches.run_only(subjects_of_tickets(folder, BATCH))
                if has_tickets(folder, VISIT):
                    needed_at = clock()
                # A call that was cut off would be made, and paid for, again.
                elif not services.batches.has_calls or clock() - needed_at > _FINISH_SECONDS:
                    break
                await asyncio.sleep(_POLL_SECONDS)
            address.unlink(missing_ok=True)


if __name__ == "__main__":
    try:
        running.run(_serve(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None))
    except (CommandError, GatewayError, OSError) as error:
        warn(str(error))
        sys.exit(FAILED)
