"""The filter that chooses which events the Events panel shows. This module does not import Qt."""

import json
from typing import NamedTuple

from workbench.core import events as ev
from workbench.core.event_text import describe, is_problem

ALL_KINDS = "All kinds"
# Maps each kind to the prefixes of its events' types.
KINDS = {
    ALL_KINDS: ("",),
    "Messages": ("user.", "message.", "reminder.", "notice", "context.", "todos.", "plan.", "skill."),
    "Model": ("request.", "reply.", "text.", "thinking."),
    "Tools": ("tool", "job.", "command.", "agent.", "value."),
    "Questions": ("approval.",),
    "Hooks": ("hook.",),
    "Guards": ("guard.",),
    "Files": ("edits.", "checkpoint.", "files.", "restore.", "folder."),
    "Checks": ("check.", "bisect.", "review."),
    "Git": ("commit.", "push.", "pull_request.", "worktree.", "merge."),
    "Agent protocol": ("acp.",),
    "Run": ("run.", "options.", "log."),
}
ALL_AGENTS = "*"
MAIN_AGENT = ""


class EventFilter(NamedTuple):
    kind: str = ALL_KINDS
    text: str = ""
    only_errors: bool = False
    agent: str = ALL_AGENTS

    def matches(self, event: ev.Event) -> bool:
        if not event.type.startswith(KINDS[self.kind]):
            return False
        if self.only_errors and not is_problem(event):
            return False
        if self.agent not in (ALL_AGENTS, event.agent or MAIN_AGENT):
            return False
        if not self.text:
            return True
        text = self.text.casefold()
        if text in describe(event).casefold():
            return True
        escaped_text = json.dumps(text, ensure_ascii=False)[1:-1]
        return escaped_text in event.to_json().casefold()


NO_FILTER = EventFilter()
