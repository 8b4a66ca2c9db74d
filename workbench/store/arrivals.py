"""A run that comes from elsewhere, and the limits on it."""

from dataclasses import dataclass, field

from workbench.core.events import Event

MOST_TEXT_BYTES = 250_000_000
MOST_FILE_BYTES = 50_000_000
MOST_TOTAL_BYTES = 4_000_000_000


@dataclass(frozen=True)
class Arrival:
    # The same whenever the same thing is imported.
    id: str
    source: str
    events: list[Event]
    fragments: list[bytes] = field(default_factory=list)
