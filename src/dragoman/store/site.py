"""Where one worker keeps things: its data folder, and the database and bucket that it may share."""

from pathlib import Path

from msgspec import Struct

DATABASE_FILE = "dragoman.db"
NODE_FOLDER, WORKERS_FOLDER, BLOBS_FOLDER = "node", "workers", "blobs"
# In each worker's home.
LEDGER_JOURNAL, TURNS_JOURNAL, TAPE_FOLDER = "journal", "turns", "conversations"


class Site(Struct, frozen=True):
    folder: Path
    database_url: str | None = None
    storage_url: str | None = None
    slot: int = 0  # Which of this machine's workers it is.
    workers: int = 1
    # For one command, which may lack the operator's config: it takes up no jobs, and removes nothing.
    errand: bool = False

    def __repr__(self) -> str:  # The URLs hold passwords.
        return f"Site({self.folder}, slot={self.slot})"

    @property
    def shared(self) -> bool:
        """Whether other workers may use the same database."""
        return self.workers > 1 or self.database_url is not None

    @property
    def _homes(self) -> Path:
        # Apart for each kind of database, or one's journals would be folded into the other.
        return self.folder / (NODE_FOLDER if self.database_url else WORKERS_FOLDER)

    @property
    def home(self) -> Path:
        """For the journals that only this worker writes."""
        return self._homes / str(self.slot) if self.slot or self.database_url else self.folder

    def abandoned_homes(self) -> list[Path]:
        """Those of an earlier start with more workers. The first worker sees to them."""
        found = [] if self.slot else self._homes.glob("[0-9]*")
        return [home for home in found if home.name.isdecimal() and int(home.name) >= self.workers]
