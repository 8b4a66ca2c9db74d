"""`workbench runs bisect`: finds the call after which the project's check first fails."""

import argparse
import json

from workbench.agent.checks.bisect import BisectProgress
from workbench.agent.checks.breaking_step import StepDetails
from workbench.agent.run import Run
from workbench.cli.output import print_err, print_json, print_out
from workbench.core import events as ev
from workbench.core.event_text import describe
from workbench.core.event_text.checks import describe_outcome
from workbench.system.process import on_signals
from workbench.workspace.numbered_diff import numbered_diff

_SHOWN_OUTPUT_LINES = 30
_MAX_DIFF_CHARACTERS = 100_000


async def bisect(run: Run, arguments: argparse.Namespace) -> int:
    results: dict[int | None, ev.CheckFinished] = {}

    def report(progress: BisectProgress) -> None:
        print_err(f"Check {progress.number} of at most {progress.max_checks}, on {progress.place}")

    def on_event(event: ev.Event) -> None:
        if isinstance(event, ev.CheckFinished):
            results[event.seq] = event
            print_err(f"  It {describe_outcome(event)}.")
            if arguments.json:
                print_json(event.to_json())

    run.subscribe(on_event, is_essential=True)
    on_signals(run.stop, "SIGINT", "SIGTERM", "SIGHUP")
    found = await run.checks.bisect(report, arguments.check)
    details = await run.checks.details_of(found.step) if found.step else StepDetails([], "", None)
    if arguments.json:
        print_json(json.dumps(_as_json(found, details)))
    else:
        _print_answer(found, details, results[found.evidence])
    return 0


def _as_json(found: ev.BisectFinished, details: StepDetails) -> dict[str, object]:
    step = found.step
    return {
        "type": "bisect.result",
        "run": found.run,
        "time": found.time,
        "outcome": found.outcome,
        "call_id": step.call_id if step else None,
        "seq": step.result_seq if step else None,
        "message": describe(found),
        "words": details.words,
        "diff": numbered_diff(details.changes, _MAX_DIFF_CHARACTERS),
        "rewind_to": details.rewind_to,
        "checks": found.checks,
    }


def _print_answer(found: ev.BisectFinished, details: StepDetails, evidence: ev.CheckFinished) -> None:
    print_out(describe(found))
    if found.step and found.step.call_id:
        print_out(f"That is call {found.step.call_id}, whose result is event {found.step.result_seq}.")
    if details.words:
        print_out(f"\nBefore it, the model wrote:\n{details.words}")
    if details.changes:
        print_out(f"\n{numbered_diff(details.changes, _MAX_DIFF_CHARACTERS)}")
    if evidence.has_failed and evidence.output:
        last_lines = evidence.output.split("\n")[-_SHOWN_OUTPUT_LINES:]
        print_out("\n".join(["\nThe check's output ends with:", *last_lines]))
    if details.rewind_to:
        print_out(f"\nTo rewind to before this: workbench runs rewind {found.run} --to {details.rewind_to}")
