import asyncio
from pathlib import Path

from pydantic import Field

from workbench.core.errors import ToolError
from workbench.core.proposals import ActionProposal
from workbench.core.tools import ActionTool, Context, Output, Params, Targets
from workbench.core.words import well_formed
from workbench.workspace.capture import Capture
from workbench.workspace.processes import run_process, shell_command

_DEFAULT_MILLISECONDS = 120_000


class BashParams(Params):
    command: str = Field(min_length=1)
    timeout: int | None = Field(default=None, gt=0, le=3_600_000, description="In milliseconds")
    stdin: str | None = Field(default=None, description="Text for the command's standard input")
    # Models that know other agents send this unasked. The user is shown the command itself instead.
    description: str | None = None


class Bash(ActionTool[BashParams]):
    name = "Bash"
    params = BashParams

    def targets(self, args: BashParams, folder: Path) -> Targets:
        if "\0" in args.command:
            raise ToolError("A command cannot hold a NUL character.")
        return Targets(commands=(args.command,))

    def prepare(self, args: BashParams, targets: Targets) -> ActionProposal:
        details = {"Standard input": args.stdin} if args.stdin else {}
        return ActionProposal(title="Run this command?", text=args.command, details=details, verb="Run")

    async def apply(self, args: BashParams, targets: Targets, context: Context) -> Output:
        seconds = (args.timeout or _DEFAULT_MILLISECONDS) / 1000
        stdin = None if args.stdin is None else well_formed(args.stdin).encode()
        with Capture(context.show) as capture:
            try:
                async with asyncio.timeout(seconds):
                    argv = shell_command(args.command)
                    code = await run_process(argv, capture.add, folder=context.folder, stdin=stdin)
            except TimeoutError:
                ending = f"[Ended at the time limit of {seconds:g} s. Pass a longer timeout if it needs one.]"
                return Output(f"{capture.text}\n{ending}".lstrip("\n"), "timed out", is_error=True)
        metadata = {"exit_code": code}
        if code == 0:
            return Output(capture.text or "[No output. Exit code 0.]", "done", metadata=metadata)
        ending = f"exit code {code}" if code > 0 else f"ended by signal {-code}"
        return Output(f"{capture.text}\n[{ending.capitalize()}]".lstrip("\n"), ending, True, metadata)
