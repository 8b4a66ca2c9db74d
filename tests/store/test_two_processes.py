from contextlib import closing

from tests.support.model_server import write
from tests.support.runs import answer, question, workbench


async def test_listing_runs_elsewhere_takes_nothing_from_one_that_is_being_written(runs):
    run = await runs.start(write("a.txt", "a"))
    await question(run)
    with closing(runs.engine.store.open(run.log.id)):  # As the window's list does.
        pass
    assert "waiting" in workbench("runs", "list").out
    assert (run.log.directory / "log.sqlite-wal").exists()
    await answer(run, [True])
    assert (await run.wait()).status == "completed"
    assert "completed" in workbench("runs", "list").out
