"""`workbench runs`."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing

from workbench.cli.terminal import say, say_exactly, say_json, tell
from workbench.core import events as ev
from workbench.core.describe import describe
from workbench.core.messages import subject_of
from workbench.core.settings import Home
from workbench.core.words import one_line
from workbench.store.log import RunLog
from workbench.store.store import Store
from workbench.workspace.paths import with_tilde


def inspect_runs(arguments: argparse.Namespace) -> int:
    store = Store(Home.find().data)
    if arguments.action == "list":
        _list(store, arguments.json)
        return 0
    with closing(store.open(arguments.run)) as log:
        if arguments.action == "request":
            say_exactly(log.request_body(arguments.number))
        elif arguments.json:
            for event in log.events():
                say_json(event.to_json())
        else:
            for line in _conversation(log):
                say(line)
    return 0


def _list(store: Store, as_json: bool) -> None:
    summaries = store.summaries()
    for run in summaries:
        if as_json:
            say_json(run.to_json())
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.updated))
            say(
                f"{run.id}  {when}  {run.status:<11}  {one_line(run.title, 50):<50}  {with_tilde(run.folder)}"
            )
    if not summaries and not as_json:
        tell("No runs yet. Start one with `workbench` or `workbench run PROMPT`.")


def _conversation(log: RunLog) -> Iterator[str]:
    summary = log.state()[0]
    yield f"{summary.title}\n{summary.id} · {summary.status} · {summary.options.model} · {summary.folder}"
    subjects: dict[str, str] = {}
    for event in log.events():
        match event:
            case ev.UserMessage():
                yield f"\nYou [{event.seq}]: {event.message.text}"
            case ev.ReplyFinished():
                subjects = {call.id: one_line(subject_of(call.args)) for call in event.message.calls}
                if event.message.text.strip():
                    yield f"\nAgent [{event.seq}]: {event.message.text.strip()}"
            case ev.ToolFinished():
                yield f"  {event.name} {subjects.get(event.call_id, '')}: {event.summary}"
            case ev.Notice():
                yield f"  {event.text}"
            case ev.RunFinished() if event.status != "completed":
                yield f"  {describe(event)}"
