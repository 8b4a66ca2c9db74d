"""The parts of a conversation that compaction keeps word for word."""

from workbench.core import events as ev
from workbench.core.messages import Message, Todo, checklist


class PinnedContext:
    """One agent's current request, plan, checklist and skills, computed from its events."""

    def __init__(self) -> None:
        # The user's messages since the agent was last done.
        self.request: list[Message] = []
        self.plan = ""
        self.todos: tuple[Todo, ...] = ()
        self.skills: dict[str, ev.SkillLoaded] = {}
        # Maps a skill's name to the only tools that may run until the user's next message.
        self.allowed_tools: dict[str, tuple[str, ...]] = {}
        # The same for what else a skill restricts.
        self.limits: dict[str, ev.CallLimits] = {}

    def fold(self, event: ev.Event) -> None:
        match event:
            case ev.UserMessage():
                self.allowed_tools = {}
                self.limits = {}
            case ev.PlanAccepted():
                self.plan = event.plan
            case ev.TodosSet():
                self.todos = event.todos
            case ev.SkillLoaded():
                self.skills[event.name] = event
                if event.allowed_tools is not None:
                    self.allowed_tools[event.name] = event.allowed_tools
                if event.limits:
                    self.limits[event.name] = event.limits

    def paragraphs(self, max_skill_length: int) -> list[str]:
        """Returns the plan, the checklist and the skills as text. A longer skill is only referred to."""
        paragraphs = []
        if self.plan:
            paragraphs.append(f"The plan that the user accepted:\n{self.plan}")
        if self.todos:
            paragraphs.append(f"Your checklist:\n{checklist(self.todos)}")
        for name, skill in self.skills.items():
            if len(skill.text) > max_skill_length:
                text = f"Skill {name} is too long to keep. Read {skill.directory}/SKILL.md a part at a time."
                skill = skill.model_copy(update={"text": text})
            paragraphs.append(skill.text_for_model if name in self.allowed_tools else skill.text)
        return paragraphs
