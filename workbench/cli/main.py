"""The `workbench` command. Each branch imports only what it needs: `run` never loads Qt."""

import gc
import sys
from collections.abc import Sequence

from workbench.cli.arguments import parse
from workbench.cli.output import print_err
from workbench.core.errors import StoppedError, UsageError, WorkbenchError
from workbench.system.programs import never_search_the_current_folder
from workbench.system.self_exec import restart_in_utf8

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        restart_in_utf8()
        never_search_the_current_folder()
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        if arguments.command == "run":
            # Importing leaves no garbage, and looking for some would take a tenth of a short run's time.
            gc.disable()
            from workbench.cli.headless import run_headless

            gc.freeze()
            gc.enable()
            return run_headless(arguments)
        if arguments.command == "runs":
            from workbench.cli.runs import inspect_runs

            return inspect_runs(arguments)
        if arguments.command == "doctor":
            from workbench.cli.doctor import doctor

            return doctor(arguments)
        if arguments.menu:
            from workbench.cli.desktop_entry import change_menu

            return change_menu(arguments.menu)
        from workbench.cli.gui import open_window

        return open_window(arguments)
    except WorkbenchError as error:
        print_err(f"workbench: {error}")
        if isinstance(error, StoppedError):
            return INTERRUPTED
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
