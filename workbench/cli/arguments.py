"""The command line's grammar."""

import argparse
from collections.abc import Sequence

from workbench import __version__

_OPTION_NAMES = ("provider", "base_url", "model", "mode", "max_turns", "retries")
_MORE = """other commands:
  workbench run PROMPT     work on a folder without a window
  workbench runs list      list, show and inspect stored runs"""


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """`command` is "window", "run" or "runs"."""
    command = argv[0] if argv and argv[0] in ("run", "runs") else "window"
    parser = {"window": _window, "run": _run, "runs": _runs}[command]()
    parser.set_defaults(command=command)
    return parser.parse_args(argv if command == "window" else argv[1:])


def given_options(arguments: argparse.Namespace) -> dict[str, object]:
    return {name: value for name in _OPTION_NAMES if (value := getattr(arguments, name)) is not None}


def _parser(name: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
    # Abbreviations would break as soon as another flag began the same way.
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog=epilog,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _window() -> argparse.ArgumentParser:
    parser = _parser("workbench", "Opens the window, in which a coding agent works on a folder.", _MORE)
    parser.add_argument("--version", action="version", version=f"workbench {__version__}")
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="the folder to work on")
    parser.add_argument("--prompt", metavar="TEXT", help="send this at once")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--resume", metavar="RUN", help="open a stored run")
    start.add_argument(
        "--tour", action="store_true", help="try it with a scripted model and a sample project"
    )
    _add_options(parser)
    return parser


def _run() -> argparse.ArgumentParser:
    parser = _parser("workbench run", "Works on a folder without a window. What would ask is denied.")
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="what to do, or - to read it from stdin")
    parser.add_argument("--folder", metavar="DIR", help="the folder to work on (default: this one)")
    parser.add_argument("--resume", metavar="RUN", help="continue a stored run")
    parser.add_argument("--json", action="store_true", help="print every event as a line of JSON")
    _add_options(parser)
    return parser


def _runs() -> argparse.ArgumentParser:
    parser = _parser("workbench runs", "Inspects stored runs.")
    actions = parser.add_subparsers(dest="action", required=True)

    def action(
        name: str, summary: str, *, of_run: bool = True, as_json: bool = False
    ) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if of_run:
            added.add_argument("run", metavar="RUN", help="the run's id, or the start of it")
        if as_json:
            added.add_argument("--json", action="store_true", help="print one JSON object a line")
        return added

    action("list", "list the runs, the latest first", of_run=False, as_json=True)
    action("show", "print a run's conversation, or with --json its events", as_json=True)
    action("request", "print the exact body of a model request").add_argument(
        "number", metavar="N", type=int, help="which request, from 1"
    )
    return parser


def _add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("run options")
    group.add_argument("--provider", metavar="NAME", help="the protocol (default: openai-chat)")
    group.add_argument("--base-url", metavar="URL", help="such as http://localhost:11434/v1")
    group.add_argument("--model", metavar="NAME")
    group.add_argument("--mode", choices=["ask", "edits", "bypass"], help="what runs unasked (default: ask)")
    group.add_argument("--max-turns", metavar="N", type=int, help="stop after this many requests")
    group.add_argument("--retries", metavar="N", type=int, help="after a failed request (default: 2)")
