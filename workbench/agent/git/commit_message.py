"""Drafts a commit message from a run's log, unless the user is editing one already."""

from workbench.core import events as ev
from workbench.providers.api_keys import without_likely_keys
from workbench.store.drafts import load_commit_draft
from workbench.store.log_reader import RunLog
from workbench.util.text import one_line

_MAX_SUBJECT_LENGTH = 72
_MAX_LISTED_PROMPTS = 10


def draft_commit_message(log: RunLog) -> str:
    """Returns the message that is waiting to be used, or else one made from the prompts. Reads the disk."""
    commits = log.of_types("commit.finished")
    last_commit = max(
        (each.seq or 0 for each in commits if isinstance(each, ev.CommitFinished) and each.commit), default=0
    )
    waiting = log.of_types("commit.drafted", "commit.started", after=last_commit)
    saved = load_commit_draft(log.directory)
    if saved and saved.seq >= max((each.seq or 0 for each in waiting), default=last_commit):
        return saved.message
    if waiting and isinstance(waiting[-1], ev.CommitDrafted | ev.CommitStarted):
        return waiting[-1].message

    # A rewind may have taken some prompts back.
    prompts = [
        each for each in log.branch() if isinstance(each, ev.UserMessage) and each.message.typed_text.strip()
    ]
    new_prompts = [each for each in prompts if (each.seq or 0) > last_commit] or prompts[-1:]
    subjects = [_as_subject(each.message.typed_text) for each in new_prompts[:_MAX_LISTED_PROMPTS]]
    if not subjects:
        return _as_subject(log.state()[0].title)
    if len(subjects) == 1:
        return subjects[0]
    return "\n".join([subjects[0], "", *(f"- {subject}" for subject in subjects[1:])])


def _as_subject(prompt: str) -> str:
    """Returns the prompt's first sentence, in the form of a subject line."""
    first_line = without_likely_keys(prompt.strip().partition("\n")[0])
    sentence = first_line.partition(". ")[0].rstrip(".: ")
    return one_line(sentence[:1].upper() + sentence[1:], _MAX_SUBJECT_LENGTH)
