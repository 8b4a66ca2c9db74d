"""The Skill tool, which loads a skill's instructions."""

from functools import cached_property
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.core.events import CallLimits, SkillLoaded
from workbench.core.proposals import ActionProposal
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolOutput
from workbench.tools.definitions.arguments import fill_in
from workbench.tools.definitions.definition import Definition, format_definitions
from workbench.util.resources import prompt_text

_ALIASES = {"name": ("skill", "skill_name")}


class SkillParams(Params):
    name: str
    args: str | None = None


def skill_loaded_event(skill: Definition, arguments: str, run_id: str, folder: Path) -> SkillLoaded:
    body = fill_in(skill, arguments, run_id, folder)
    return SkillLoaded(
        name=skill.name,
        text=f"Skill {skill.name}, whose files lie in {skill.path.parent}.\n\n{body}",
        directory=str(skill.path.parent),
        allowed_tools=skill.tools,
        limits=None if skill.limits == CallLimits() else skill.limits,
    )


class Skill(ActionTool[SkillParams]):
    name = "Skill"
    params = SkillParams
    argument_aliases = _ALIASES
    read_only = True
    is_allowed_in_every_skill = True

    def __init__(self, skills: dict[str, Definition]) -> None:
        self._skills = skills

    @cached_property
    def description(self) -> str:
        return f"{prompt_text('tools/Skill')}\n{format_definitions(self._skills)}"

    def targets(self, args: SkillParams, folder: Path) -> CallTargets:
        if args.name not in self._skills:
            raise ToolError(f"There is no skill {args.name!r}. The skills are: {', '.join(self._skills)}.")
        return CallTargets(subject=args.name)

    def prepare(self, args: SkillParams, targets: CallTargets) -> ActionProposal:
        return ActionProposal(title=f"Load the skill {args.name}?", text=self._skills[args.name].body)

    async def apply(self, args: SkillParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        loaded = skill_loaded_event(self._skills[args.name], args.args or "", context.run_id, context.folder)
        context.record(loaded)
        return ToolOutput(loaded.text_for_model, "loaded", is_paged=True)
