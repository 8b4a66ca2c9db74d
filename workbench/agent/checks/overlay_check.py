"""Runs the check on an overlay, so that nothing that it does reaches the folder."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from workbench.agent.checks.process import CheckProcess
from workbench.agent.project.project import load_project
from workbench.agent.services import Services
from workbench.agent.shell.overlays import open_overlay, why_no_overlay
from workbench.agent.shell.session import ShellSession
from workbench.config.check_settings import CheckSettings
from workbench.core.errors import DamagedBlobError, InvalidOperationError, SettingsError, ToolError
from workbench.core.options import Options
from workbench.policy.path_access import PathPolicy
from workbench.providers.api_keys import secrets_for, without_keys
from workbench.workspace.sandbox.layer import Layer

_NO_CHECK = "This project has no check. Give a command with --check, or with the setting `check`."
_NOT_TRUSTED = "The project's settings have a check, but they are not trusted. Give a command with --check."


@dataclass(frozen=True)
class OverlayCheck:
    """The check of one folder, with the rules that say what the sandbox hides from it."""

    shell: ShellSession
    settings: CheckSettings
    policy: PathPolicy
    redact: Callable[[str], str]

    @classmethod
    async def load(
        cls, services: Services, shell: ShellSession, project_path: Path, folder: Path, options: Options
    ) -> "OverlayCheck":
        """Raises an error that says why, if there is no check or it cannot run on an overlay here."""

        def read() -> OverlayCheck:
            project = load_project(services.home, project_path, options, folder)
            settings = project.check_settings(options)
            policy = project.rules.read(options)
            if project.rules.problem:  # Then it is not known what has to be hidden.
                raise SettingsError(project.rules.problem)
            if not settings.check:
                raise InvalidOperationError(_NOT_TRUSTED if project.has_untrusted_check() else _NO_CHECK)
            shell.variables = project.variables()
            redact = partial(without_keys, secrets=secrets_for(services.home, options.base_url))
            return cls(shell, settings, policy, redact)

        check = await asyncio.to_thread(read)
        if problem := await why_no_overlay(services, folder, "A check on an overlay"):
            raise InvalidOperationError(problem)
        return check

    async def run(self, process: CheckProcess, layer: Layer) -> None:
        try:
            async with open_overlay(self.shell, self.policy, layer, is_discarded=True) as overlay:
                await process.run(overlay.launch, layer.folder)
        except (OSError, ToolError, DamagedBlobError) as error:
            process.not_run(error)
