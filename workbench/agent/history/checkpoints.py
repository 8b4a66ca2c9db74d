"""Takes a checkpoint before and after whatever can change the folder."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from workbench.agent.history.changes import count_run_changes
from workbench.agent.services import Services
from workbench.agent.shell.background_jobs import Job, Jobs
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.core.errors import StorageError
from workbench.core.file_state import Transition
from workbench.store.snapshot_cache import SnapshotCache
from workbench.util.tasks import run_shielded
from workbench.workspace.checkpoints.coverage import keep_coverage
from workbench.workspace.checkpoints.inventory import Inventory, InventoryTaker, first_vanished, moved_in
from workbench.workspace.checkpoints.restore import is_in_state
from workbench.workspace.checkpoints.scan import IGNORED
from workbench.workspace.checkpoints.snapshot import Snapshot, checkpoint_of
from workbench.workspace.checkpoints.tree import entry_at, is_skipped
from workbench.workspace.checkpoints.walk import AbandonedError
from workbench.workspace.files import remove_temporary_files
from workbench.workspace.git.queries import head_commit
from workbench.workspace.paths import is_within, name_in

T = TypeVar("T")

_WARM_UP_DELAY = 0.2
_MAX_NAMED_IN_NOTICE = 5
# A job that ends by itself this soon after the run went idle is taken for the author of what changed.
_SHORT_WAIT_SECONDS = 60


class Checkpoints:
    """Takes the checkpoints of one open run. The caller of any method must own that run's log."""

    def __init__(self, journal: Journal, services: Services, jobs: Jobs) -> None:
        self._journal = journal
        self._services = services
        self._jobs = jobs
        self._blobs = services.store.blobs
        # It is held from a "before" checkpoint to its "after", so that no other comes in between.
        self._lock = asyncio.Lock()
        self._warming: asyncio.Task[None] | None = None
        self._warmed_bytes = 0
        self._is_needed = asyncio.Event()
        self._has_verified = False
        # The watcher has blind spots, such as a file that is mapped into memory, so it serves one exchange.
        self._has_scanned_all = False
        self._inventories: InventoryTaker | None = None
        self._reported_gaps: set[str] = set()
        # The latest checkpoint, the jobs that were running then, and whether the run has waited since.
        self._latest: ev.CheckpointTaken | None = None
        self._jobs_at_latest: list[Job] = []
        self._has_waited = False
        # The `seq` of the latest checkpoint that a call or a job has changed files before.
        self.last_change = 0
        journal.listeners.append(self._track_waiting)

    @property
    def _cache(self) -> SnapshotCache:
        return self._services.snapshot_cache_of(Path(self._journal.summary.folder))

    def _track_waiting(self, event: ev.Event) -> None:
        if isinstance(event, ev.ApprovalRequested | ev.RunFinished):
            self._has_waited = True

    def warm_up(self) -> None:
        """Starts the first snapshot, which reads every file, before anybody has to wait for it."""
        if not self._warming and not self._is_needed.is_set():
            self._warming = asyncio.create_task(self._warm())

    async def _warm(self) -> None:
        with suppress(TimeoutError):  # The proposal is painted first.
            await asyncio.wait_for(self._is_needed.wait(), _WARM_UP_DELAY)
        snapshot = await self.snapshot()
        self._report_gaps(snapshot)
        self._warmed_bytes = snapshot.new_bytes

    async def wait_until_warm(self) -> None:
        """Waits for the slow first snapshot, so that the next checkpoint will be quick."""
        self._is_needed.set()
        if self._warming:
            await asyncio.shield(self._warming)

    @asynccontextmanager
    async def around(
        self,
        call_ids: tuple[str, ...],
        *,
        command: str | None = None,
        named: Sequence[Path] = (),
        writes: Mapping[str, Transition] | None = None,
        is_check: bool = False,
    ) -> AsyncIterator[list[ev.CheckpointTaken]]:
        """Takes a checkpoint on entry and on exit, and yields a list that then holds both.

        Give a `command` and the paths that it has `named`, or else the `writes` that are about to be made.
        """
        if self._warming:
            await self.wait_until_warm()
        self._is_needed.set()
        async with self._lock:
            before = await self._take(
                "before",
                named=named,
                suspects=named,
                call_ids=call_ids,
                command=command,
                writes=None if writes is None else dict(writes),
                by_user=True if self._journal.main_transcript.user_call else None,
                is_check=is_check or None,
            )
            taken = [before]
            try:
                yield taken
            finally:
                closing = self._take(
                    "after", earlier=before, suspects=named, call_ids=call_ids, command=command
                )
                taken.append(await run_shielded(closing))

    async def after_restore(self, failed: dict[str, str]) -> None:
        journal = self._journal
        left = await asyncio.to_thread(
            count_run_changes, self._services.store, journal.log, self._cache.folder
        )
        journal.emit(ev.RestoreFinished(failed=failed, run_changes=left))
        await self._take("restore")

    async def of_worktree(self) -> ev.CheckpointTaken:
        """Records a worktree as it is, once it has been created or before it is removed."""
        async with self._lock:
            return await self._take("worktree")

    async def of_turn(self) -> ev.CheckpointTaken:
        """Records the folder as an ACP agent finds it, so that its changes can be merged with later saves."""
        async with self._lock:
            return await self._take("turn")

    @property
    def has_jobs_to_record(self) -> bool:
        return bool(self._jobs_at_latest)

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    async def after_jobs(self) -> None:
        """Records what background jobs have changed since the latest checkpoint, if any have run."""
        async with self._lock:
            if self._jobs_at_latest:
                await self._take("job")

    @property
    def needs_recovery(self) -> bool:
        return self._journal.summary.open_checkpoint is not None or bool(self._jobs_lost_in_a_crash)

    @property
    def _jobs_lost_in_a_crash(self) -> tuple[str, ...]:
        summary = self._journal.summary
        if summary.are_jobs_recorded:
            return ()
        return tuple(command for id, command in summary.open_jobs.items() if id not in self._jobs.all)

    async def recover(self) -> None:
        """Records how far a call, a restore or a job got before a crash, and removes temporary files."""
        if seq := self._journal.summary.open_checkpoint:
            (opened,) = await asyncio.to_thread(self._journal.log.events, seq, seq)
            if isinstance(opened, ev.FilesRestored):
                unwritten = await asyncio.to_thread(self._tidy_up, opened.files)
                await self.after_restore(dict.fromkeys(unwritten, "interrupted"))
            elif isinstance(opened, ev.CheckpointTaken):
                await self._close_late(opened)
        if jobs := self._jobs_lost_in_a_crash:
            await self._take("job", jobs=jobs, late=True)

    async def _close_late(self, before: ev.CheckpointTaken) -> None:
        writes = None
        if before.writes is not None:
            unwritten = await asyncio.to_thread(self._tidy_up, before.writes)
            writes = {path: change for path, change in before.writes.items() if path not in unwritten}
        await self._take(
            "after",
            earlier=before,
            call_ids=before.call_ids,
            command=before.command,
            writes=writes,
            late=True,
        )

    def _tidy_up(self, changes: Mapping[str, Transition]) -> set[str]:
        """Removes what was left half written. Returns the paths that are still as they were before."""
        folder = self._cache.folder
        for directory in {(folder / path).parent for path in changes}:
            remove_temporary_files(directory, self._journal.log.id)
        return {path for path, change in changes.items() if is_in_state(folder / path, change.before)}

    async def finish_exchange(self) -> None:
        """Saves the snapshot cache. The run must still be owned, or its blobs could be reclaimed."""
        if self._warming:
            self._warming.cancel()
            await asyncio.gather(self._warming, return_exceptions=True)
        self._warming = None
        self._is_needed.clear()
        self._has_scanned_all = False
        if inventories := self._inventories:
            self._inventories = None
            await asyncio.to_thread(inventories.close)
        await asyncio.to_thread(self._cache.save)

    async def snapshot(self, suspects: Sequence[Path] = ()) -> Snapshot:
        """Takes a snapshot in a thread. Cancelling this ends the thread too, before it returns."""
        abandoned = threading.Event()
        cache = self._cache
        take = partial(
            cache.snapshot,
            abandoned,
            verify=not self._has_verified,
            scans_all=not self._has_scanned_all,
            suspects=suspects,
        )
        snapshot = await _in_thread(take, abandoned)
        self._has_verified = True
        self._has_scanned_all = self._journal.summary.status in ("running", "waiting")
        return snapshot

    async def _take(
        self,
        moment: ev.CheckpointMoment,
        *,
        earlier: ev.CheckpointTaken | None = None,
        named: Sequence[Path] = (),
        suspects: Sequence[Path] = (),
        **fields: Any,
    ) -> ev.CheckpointTaken:
        """Takes and logs a checkpoint. `earlier` is the one that it will be compared with.

        The `suspects` are looked at in any case, since a watcher does not hear of a new hard link to them.
        """
        started = time.time()
        running = self._jobs.running
        if self._jobs_at_latest:
            earlier = earlier or self._latest
            fields |= self._job_fields()
        snapshot = await self.snapshot(suspects)
        snapshot.new_bytes += self._warmed_bytes
        self._warmed_bytes = 0
        if moment == "before":
            self._report_gaps(snapshot)
        fields |= await _in_thread(lambda: self._evidence(snapshot, earlier, named), threading.Event())
        taken = self._journal.emit(checkpoint_of(snapshot, moment, started=started, **fields))
        if earlier and not earlier.by_user and (earlier.tree != taken.tree or earlier.writes):
            self.last_change = taken.seq or 0
        self._latest = taken
        self._jobs_at_latest = running
        self._has_waited = False
        return taken

    def _job_fields(self) -> dict[str, object]:
        assert self._latest
        jobs = self._jobs_at_latest
        ended_by_themselves = all(job.ending and not job.stopped_as for job in jobs)
        ended_soon = ended_by_themselves and time.time() - self._latest.time < _SHORT_WAIT_SECONDS
        has_waited = self._has_waited or self._journal.summary.status != "running"
        return {
            "jobs": tuple(job.command for job in jobs),
            "after_waiting": True if has_waited and not ended_soon else None,
        }

    def _evidence(
        self, snapshot: Snapshot, earlier: ev.CheckpointTaken | None, named: Sequence[Path]
    ) -> dict[str, object]:
        """Gathers what a rewind needs, beside the files, to tell whose a change is and where it came from."""
        cache = self._cache
        blobs = self._blobs
        folder = cache.folder
        if earlier:
            snapshot.tree = keep_coverage(folder, earlier.tree, snapshot.tree, blobs)
        uncovered = [
            name_in(folder, path)
            for path in named
            if not is_within(path, folder)
            or is_skipped(entry_at(blobs, snapshot.tree, name_in(folder, path)))
        ]
        if self._inventories is None or self._inventories.folder != folder:
            self._inventories = InventoryTaker(folder, cache.excluded)
        inventory, inventory_blob = self._inventories.take(snapshot.left_out, uncovered, blobs)
        heads = {prefix: head_commit(folder / prefix) for prefix in {"", *snapshot.repositories}}
        fields: dict[str, object] = {
            "inventory": inventory_blob,
            "heads": {prefix: commit for prefix, commit in sorted(heads.items()) if commit},
        }
        if earlier and earlier.tree != snapshot.tree:
            has_changed = earlier.inventory != inventory_blob
            if has_changed and (earlier_inventory := Inventory.load(blobs, earlier.inventory)):
                fields["vanished"] = first_vanished(folder, earlier_inventory, inventory)
            if moved := moved_in(folder, earlier.tree, snapshot.tree, earlier.time, blobs):
                fields["moved_in"] = blobs.put(json.dumps(moved).encode())
        return fields

    def _report_gaps(self, snapshot: Snapshot) -> None:
        """Tells the user, once, what a rewind will not cover although they have not ignored it."""
        gaps: dict[str, list[tuple[str, str]]] = {}
        for path, reason in snapshot.left_out.items():
            top = path.partition("/")[0]
            if reason != IGNORED and top not in self._reported_gaps:
                gaps.setdefault(top, []).append((path, reason))
        if not gaps:
            return
        self._reported_gaps.update(gaps)
        named = []
        for top, ((path, reason), *others) in list(gaps.items())[:_MAX_NAMED_IN_NOTICE]:
            named.append(f"{path} ({reason})")
            if others:
                named[-1] += f" and {len(others):,} more in {top}/"
        if len(gaps) > len(named):
            named.append(f"and {len(gaps) - len(named):,} more")
        text = f"Not covered by checkpoints: {', '.join(named)}. What a command does there cannot be undone."
        self._journal.emit(ev.Notice(text=text))


async def _in_thread(function: Callable[[], T], abandoned: threading.Event) -> T:
    """Runs the function in a thread. On cancellation it sets `abandoned`, and waits for the thread."""
    work = asyncio.ensure_future(asyncio.to_thread(function))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        abandoned.set()
        with suppress(AbandonedError, StorageError):
            await run_shielded(asyncio.wait_for(work, None))
        raise
