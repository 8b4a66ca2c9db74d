"""The tools that are always there. Their descriptions are in `resources/prompts/tools/`."""

from typing import Any

from workbench.core.tools import Tool
from workbench.tools.ask_user import AskUser
from workbench.tools.bash import Bash
from workbench.tools.edit import Edit
from workbench.tools.exit_plan_mode import ExitPlanMode
from workbench.tools.finish import Finish
from workbench.tools.glob import Glob
from workbench.tools.grep import Grep
from workbench.tools.jobs import BashOutput, KillShell
from workbench.tools.multi_edit import MultiEdit
from workbench.tools.notebook_edit import NotebookEdit
from workbench.tools.read import Read
from workbench.tools.todo_write import TodoWrite
from workbench.tools.web_fetch import WebFetch
from workbench.tools.write import Write

BUILT_IN: tuple[Tool[Any], ...] = (
    *(Read(), Glob(), Grep(), Edit(), MultiEdit(), Write(), NotebookEdit()),
    *(Bash(), BashOutput(), KillShell(), WebFetch(), TodoWrite(), AskUser(), Finish(), ExitPlanMode()),
)
