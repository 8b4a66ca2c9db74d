"""Creates, finds, opens, lists and deletes stored runs."""

import contextlib
import os
import re
import secrets
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from workbench.core.errors import (
    DamagedLogError,
    InvalidOperationError,
    NewerFormatError,
    RunExistsError,
    RunNotFoundError,
    StorageError,
)
from workbench.core.events import Event
from workbench.core.run_summary import RunListItem, RunSummary
from workbench.store.blobs import Blobs
from workbench.store.database import FORMAT_VERSION, storage_errors
from workbench.store.locks import RunLock
from workbench.store.log_reader import DAMAGE_MARKER, RunLog, log_stamp
from workbench.store.log_writer import create_log
from workbench.store.repair import repair
from workbench.store.run_index import RunIndex
from workbench.store.search import SearchIndex
from workbench.util.atomic_files import remove_tree, retry_while_in_use, set_aside, write_private

RUN_ID = re.compile("[0-9a-f]{12}")
# Opening a run reads about this many of its last events, to check them for damage.
_CHECKED_TAIL_EVENTS = 50


def new_run_id() -> str:
    return secrets.token_hex(6)


class Store:
    """All stored runs. Every method touches the disk, so the window calls them from a thread."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.runs = root / "runs"
        # These lie apart from the runs, so that no deletion of a run's directory can take one with it.
        self.worktrees = root / "worktrees"
        # Messages about damage that was repaired. The code that shows them to the user removes them.
        self.notices: list[str] = []
        self.blobs = Blobs(root / "blobs")
        self.search = SearchIndex(root / "search.sqlite", self.notices)
        self._index = RunIndex(root / "index.sqlite", self.notices)

    def directory_of(self, run_id: str) -> Path:
        return self.runs / run_id

    def worktree_directory_of(self, run_id: str) -> Path:
        """Returns the folder that holds the run's worktree, if the run has one."""
        return self.worktrees.resolve() / run_id

    def _check_format(self) -> None:
        """Raises NewerFormatError if a newer release has written to the store."""
        path = self.root / "format"
        with storage_errors("read the store's format", path), contextlib.suppress(FileNotFoundError):
            text = path.read_bytes().strip()
            if not text.isdigit():
                self.notices.append(
                    f"The store's format file was damaged; it was set aside as {set_aside(path)}."
                )
            elif int(text) > FORMAT_VERSION:
                raise NewerFormatError(f"The store in {self.root}", int(text))

    def prepare(self) -> None:
        """Creates the store's directories and format file. Call this before writing anything."""
        self._check_format()
        with storage_errors("set up the store", self.root):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.runs.mkdir(mode=0o700, exist_ok=True)
            path = self.root / "format"
            if not path.exists() or int(path.read_bytes()) < FORMAT_VERSION:
                write_private(path, f"{FORMAT_VERSION}\n".encode())

    def create(
        self,
        events: Sequence[Event],
        fragments: Iterable[bytes] = (),
        populate: Callable[[Path], None] | None = None,
    ) -> RunLog:
        """Stores a new run and opens its log.

        `populate` may add files to the run's directory. The run only becomes visible once it is complete.
        """
        run_id = events[0].run
        self.prepare()
        with storage_errors("store a new run", self.runs):
            if self.directory_of(run_id).exists():
                raise RunExistsError(run_id)
            with tempfile.TemporaryDirectory(dir=self.runs, prefix=".new-") as staging:
                create_log(Path(staging), events, fragments)
                if populate:
                    populate(Path(staging))
                retry_while_in_use(lambda: os.rename(staging, self.directory_of(run_id)))
        return RunLog(self.directory_of(run_id))

    def find(self, run_id: str) -> str:
        """Returns the full id of the one run whose id is, or starts with, `run_id`."""
        matches = [full_id for full_id in self.ids() if run_id and full_id.startswith(run_id)]
        if not matches:
            raise RunNotFoundError(run_id)
        if len(matches) > 1:
            raise InvalidOperationError(f"{len(matches)} runs begin with {run_id!r}; give more of the id.")
        return matches[0]

    def open(self, run_id: str, *, check_all: bool = False) -> RunLog:
        """Opens a run's log, repairing it if its end is damaged. With `check_all`, every event is checked."""
        directory = self.directory_of(self.find(run_id))
        if not (directory / DAMAGE_MARKER).exists():
            with contextlib.suppress(DamagedLogError):
                return _open_checked(directory, check_all)
        repair(directory)
        self.notices.append(f"Run {directory.name} was damaged. It opens up to its last whole record.")
        return RunLog(directory)

    def delete(self, run_id: str) -> None:
        """Deletes a run. Its blobs, which other runs may share, stay until space is reclaimed."""
        run_id = self.find(run_id)
        directory = self.directory_of(run_id)
        with storage_errors(f"delete run {run_id}", directory):
            lock = RunLock(directory)
            try:
                # Windows renames no folder that holds an open file. That also keeps other processes out.
                if sys.platform == "win32":
                    lock.release()
                trash = retry_while_in_use(
                    lambda: directory.rename(self.runs / f".gone-{secrets.token_hex(6)}")
                )
            finally:
                lock.release()
            remove_tree(trash)
        self._index.update((), deleted=[run_id])
        with contextlib.suppress(StorageError):  # On a full disk, the next search drops it instead.
            self.search.remove(run_id)

    def summaries(self) -> list[RunListItem]:
        """Lists all runs, newest first. Only the logs that changed since the last listing are opened."""
        run_ids = self.ids()
        indexed = self._index.read() if self.runs.exists() else {}
        if deleted := indexed.keys() - run_ids:
            self._index.update((), deleted)
        return self._current_summaries(run_ids, indexed)

    def first_summaries(self, count: int) -> list[RunListItem]:
        """Lists the pinned and then the newest runs, in a time that does not grow with the store.

        It chooses among the runs that `summaries` last found, so it can miss one that is newer.
        """
        self._check_format()
        indexed = self._index.read(first=count) if self.runs.exists() else {}
        run_ids = [run_id for run_id in indexed if self.directory_of(run_id).exists()]
        return self._current_summaries(run_ids, indexed)

    def _current_summaries(
        self, run_ids: Iterable[str], indexed: Mapping[str, tuple[str, RunListItem]]
    ) -> list[RunListItem]:
        """Takes each summary from the index, unless the run's log has changed since."""
        runs_directory = str(self.runs)  # Joining strings is much faster than joining `Path` objects.
        summaries = []
        changed = []
        for run_id in run_ids:
            stamp, log_size = log_stamp(f"{runs_directory}/{run_id}")
            indexed_stamp, summary = indexed.get(run_id, ("", None))
            if summary is None or stamp != indexed_stamp:
                summary, is_cacheable = self._read_summary(run_id)
                summary = summary._replace(id=run_id, size=summary.size + log_size)
                if is_cacheable:
                    changed.append((stamp, summary))
            summaries.append(summary)
        if changed:
            self._index.update(changed, deleted=())
        return sorted(summaries, key=lambda summary: summary.updated, reverse=True)

    def summary_of(self, run_id: str) -> RunSummary | None:
        """Returns one run's totals without repairing its log, or None if they cannot be read."""
        with contextlib.suppress(StorageError), closing(RunLog(self.directory_of(run_id))) as log:
            return log.state()[0]
        return None

    def _read_summary(self, run_id: str) -> tuple[RunListItem, bool]:
        """Returns a run's summary, and whether that stays valid until the log changes.

        An active run's summary does not, since its process can die without changing the log.
        """
        try:
            with closing(RunLog(self.directory_of(run_id))) as log:
                summary, _ = log.state()
            item = summary.listed
            return item, not item.is_active
        except NewerFormatError:
            title = "A run of a newer Workbench"
        except StorageError:
            title = "A damaged run"
        modified = 0.0
        with contextlib.suppress(OSError):
            modified = self.directory_of(run_id).stat().st_mtime
        return RunListItem(run_id, title, "", "failed", created=modified, updated=modified), False

    def update_search(self, cancelled: threading.Event | None = None) -> bool:
        """Brings the search index up to date. Returns whether there are any runs to search."""
        runs_directory = str(self.runs)
        stamps = {run_id: log_stamp(f"{runs_directory}/{run_id}")[0] for run_id in self.ids()}
        if self.runs.exists():
            # A stamp starts with the log's modification time.
            oldest_first = dict(sorted(stamps.items(), key=lambda item: item[1]))
            self.search.update(oldest_first, self.runs, cancelled)
        return bool(stamps)

    def ids(self) -> list[str]:
        self._check_format()
        with storage_errors("list the stored runs", self.runs):
            if not self.runs.exists():
                return []
            return [name for name in os.listdir(self.runs) if RUN_ID.fullmatch(name)]


def _open_checked(directory: Path, check_all: bool) -> RunLog:
    """Opens a log and reads its summary, events and draft, which raises DamagedLogError if any is damaged."""
    log = RunLog(directory)
    try:
        _, last_seq = log.stored_state()
        log.events(1 if check_all else last_seq - _CHECKED_TAIL_EVENTS)
        log.draft()
    except BaseException:
        log.close()
        raise
    return log
