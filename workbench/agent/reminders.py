"""What the model is told before a request, of things that changed without it. It is only ever appended."""

import asyncio

from workbench.agent.parts import Parts
from workbench.agent.prompts import changed_files
from workbench.core.events import ReminderAdded
from workbench.core.resources import prompt


async def remind(parts: Parts, is_first_turn: bool) -> None:
    journal, transcript = parts.journal, parts.journal.transcript
    if transcript.messages[-1].role == "assistant" and not transcript.is_paused:
        journal.emit(ReminderAdded(source="resume", text="Your reply was interrupted. Go on from there."))
    if is_first_turn:
        text, source = await asyncio.to_thread(changed_files, parts.folder, transcript.seen)
        if text and source not in transcript.reminded:
            journal.emit(ReminderAdded(source=source, text=text))

    places = await parts.places()
    mode = places.mode
    is_special = mode == "plan" or (mode == "auto" and await parts.shell.has_sandbox())
    text = prompt(f"modes/{mode if is_special else 'other'}")
    if mode == "auto" and is_special and (hiding := {each.rule.text for each in places.restricting["Read"]}):
        text += f" The sandbox also hides what these rules name: {', '.join(sorted(hiding))}."
    if text != transcript.reminded.get("mode", prompt("modes/other")):
        journal.emit(ReminderAdded(source="mode", text=text))

    parts.shell.jobs.log_endings()
    if endings := [
        f"Job {job.job} ({job.command}) is over: {job.ending}."
        + f" Its last output:\n{job.output}" * bool(job.output)
        for job in transcript.untold_jobs
    ]:
        journal.emit(ReminderAdded(source="jobs", text="\n\n".join(endings)))
