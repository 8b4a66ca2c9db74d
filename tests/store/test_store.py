"""Creating, protecting and deleting stored runs, and how much space they take."""

import shutil
from contextlib import closing

import pytest

from tests.support.model_server import bash, read, write
from tests.support.runs import reply
from tests.support.stored import execute_sql, search, store_conversation
from tests.support.waiting import until
from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError, NewerFormatError, RunExistsError, StorageError
from workbench.core.run_summary import summary_of
from workbench.store.database import FORMAT_VERSION
from workbench.store.disk_space import reclaim, space_used
from workbench.store.log_writer import LogWriter


def all_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_what_a_newer_release_stored_is_refused_untouched(store, home, folder):
    run_id = store_conversation(home, folder, 2)
    execute_sql(store, run_id, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = all_files(store.runs)
    assert [run.title for run in store.summaries()] == ["A run of a newer Workbench"]
    for attempt in (lambda: store.open(run_id), lambda: reclaim(store)):
        with pytest.raises(StorageError, match="newer Workbench"):
            attempt()
    assert all_files(store.runs) == before

    (store.root / "format").write_text(f"{FORMAT_VERSION + 1}\n")
    before = all_files(store.root)
    for attempt in (store.summaries, store.update_search, lambda: store.delete(run_id), store.prepare):
        with pytest.raises(NewerFormatError):
            attempt()
    assert all_files(store.root) == before


async def test_only_its_user_can_read_the_store(runs, store):
    await runs.complete(write("a", "x"))
    store.summaries(), store.update_search()
    assert [path for path in (store.root, *store.root.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_a_run_cannot_be_stored_twice(store, home, folder):
    with closing(store.open(store_conversation(home, folder, 2))) as log, pytest.raises(RunExistsError):
        store.create(log.events())


async def test_deleting_and_reclaiming_take_only_what_no_run_needs(runs, store, folder):
    kept = await runs.start(write("shared", "s" * 50_000), mode="bypass")
    await kept.wait()
    gone = await runs.start(
        bash("head -c 500000 /dev/urandom > own # needle"), [runs.server.gate()], mode="bypass"
    )
    await until(lambda: len(runs.server.bodies) == 4)
    for attempt in (lambda: store.delete(gone.log.id), lambda: reclaim(store)):
        with pytest.raises(InvalidOperationError, match="is active"):
            attempt()
    await gone.aclose()
    assert search(store, "needle")

    store.delete(gone.log.id)
    assert [run.id for run in store.summaries()] == [kept.log.id]
    assert not store.search.hits("needle", 10)
    assert reclaim(store) >= 500_000
    assert 50_000 < space_used(store).blobs < 60_000
    assert [undo.path for undo in (await kept.plan_undo(1)).undos] == ["shared"]


async def test_the_log_grows_in_proportion_though_every_request_is_kept(runs, store, folder):
    (folder / "a").write_text("the same every time\n")
    same = read("a")
    run = await runs.start(*[same] * 200)
    while run.is_busy:
        await until(lambda: run.question or not run.is_busy)
        if run.question:
            await reply(run)
    requests = runs.of_type("request.started")
    assert max(len(request.fragments) for request in requests) <= 3
    assert sum(map(len, run.log.fragments())) < 1.1 * requests[-1].size
    assert run.log.request_body(150) == runs.server.bodies[149]


async def test_a_long_history_is_stored_once_however_often_it_is_resumed(runs, home, folder):
    run_id, sizes = store_conversation(home, folder, 1000), []
    for _ in range(2):
        run = await runs.reopen(run_id)
        run.change_options(base_url=runs.server.url)
        await run.send("More.")
        await run.wait()
        sizes.append(len(list(run.log.fragments())))
    assert sizes == [1003, 1005]
    assert [run.log.request_body(number) for number in (1, 2)] == runs.server.bodies
    assert max(len(each.fragments) for each in runs.of_type("request.started")) <= 4


def test_the_first_runs_of_the_list_are_the_pinned_and_the_newest_as_they_are_now(store, home, folder):
    ids = [store_conversation(home, folder, 2, title=str(day), when=day * 86_400) for day in range(1, 7)]

    def label(run_id, title, pinned):
        with closing(store.open(run_id)) as log, closing(LogWriter(log.directory)) as writer:
            events = log.events()
            labelled = ev.Labelled(run=run_id, seq=len(events) + 1, title=title, pinned=pinned)
            writer.append([labelled], summary_of([*events, labelled]))

    label(ids[0], "1", pinned=True)
    store.summaries()
    assert {run.title for run in store.first_summaries(3)} == {"1", "5", "6"}
    label(ids[4], "Renamed", pinned=False)
    shutil.rmtree(store.directory_of(ids[5]))
    assert {run.title for run in store.first_summaries(3)} == {"1", "Renamed"}
