"""Defines the commands and flags of the command line."""

import argparse
import os
from collections.abc import Sequence

from workbench import __version__

_OTHER_COMMANDS = """other commands:
  workbench run PROMPT     work on a folder without a window
  workbench runs list      list, search, commit, merge, rewind, bisect and export stored runs
  workbench doctor         check Qt, the settings, the store, the keyring, the provider and the project"""


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses the arguments. The result's `command` is "window", "run", "runs" or "doctor"."""
    parsers = {"run": _run_parser, "runs": _runs_parser, "doctor": _doctor_parser}
    command = argv[0] if argv and argv[0] in parsers else "window"
    parser = parsers.get(command, _window_parser)()
    parser.set_defaults(command=command)
    return parser.parse_args(argv if command == "window" else argv[1:])


def given_options(arguments: argparse.Namespace) -> dict[str, object]:
    """Returns the run options that were given as flags."""
    return {name: value for name in arguments.option_names if (value := getattr(arguments, name)) is not None}


def _doctor_parser() -> argparse.ArgumentParser:
    parser = _new_parser("workbench doctor", "Checks what Workbench needs. The model is asked nothing.")
    parser.add_argument(
        "--folder", metavar="DIR", default=".", help="the project to report on (default: here)"
    )
    _add_options(parser)
    return parser


def _new_parser(name: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
    # Abbreviations would break as soon as another flag began the same way.
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog=epilog,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _window_parser() -> argparse.ArgumentParser:
    parser = _new_parser(
        "workbench", "Opens the window, in which a coding agent works on a folder.", _OTHER_COMMANDS
    )
    parser.add_argument("--version", action="version", version=f"workbench {__version__}")
    parser.add_argument(
        "folder", nargs="?", metavar="PATH", help="a folder to work on, or a run bundle to open"
    )
    parser.add_argument("--prompt", metavar="TEXT", help="send this at once")
    parser.add_argument(
        "--new-window", action="store_true", help="open a separate window, even if one is open already"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--resume", metavar="RUN", help="open a stored run")
    start.add_argument(
        "--tour", action="store_true", help="try it with a scripted model and a sample project"
    )
    for flag, change, summary in (
        ("--add-to-menu", "add", "put Workbench in the desktop's menu, and exit"),
        ("--remove-from-menu", "remove", "remove the desktop menu entry, and exit"),
    ):
        start.add_argument(flag, dest="menu", action="store_const", const=change, help=summary)
    _add_options(parser)
    return parser


def _run_parser() -> argparse.ArgumentParser:
    parser = _new_parser(
        "workbench run", "Works on a folder without a window. Calls that need approval are denied."
    )
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="what to do, or - to read it from stdin")
    parser.add_argument(
        "--folder", metavar="DIR", help="the folder to work on (default: this one), or where it moved"
    )
    parser.add_argument("--resume", metavar="RUN", help="continue a stored run")
    parser.add_argument(
        "--attach", metavar="FILE", action="append", default=[], help="send it with the prompt"
    )
    parser.add_argument("--json", action="store_true", help="print every event as a line of JSON")
    parser.add_argument(
        "--delete-on-success", action="store_true", help="keep the run only if it does not complete"
    )
    _add_options(parser)
    return parser


def _runs_parser() -> argparse.ArgumentParser:
    parser = _new_parser("workbench runs", "Inspects stored runs.")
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
    request = action("request", "print the exact body of a model request")
    request.add_argument("number", metavar="N", type=int, help="which request, from 1")
    search = action("search", "find text in every message, call and result", of_run=False, as_json=True)
    search.add_argument("text", metavar="TEXT")
    rewind = action("rewind", "undo what a run did after an event")
    place = rewind.add_mutually_exclusive_group()
    place.add_argument(
        "--to", metavar="SEQ", type=int, default=1, help="the last event to keep (default: the start)"
    )
    place.add_argument("--undo", action="store_true", help="bring back what the last rewind replaced")
    place.add_argument(
        "--undo-at", metavar="SEQ", type=int, help="bring back the files that the undo at that event replaced"
    )
    rewind.add_argument("--force", action="store_true", help="undo the files that are conflicts too")
    rewind.add_argument("--what", choices=["files", "conversation", "both"], default="both")
    rewind.add_argument("--dry-run", action="store_true", help="only say what would happen to the files")
    diff = action("diff", "print a run's changes as a patch")
    scope = diff.add_mutually_exclusive_group()
    for flag, name, summary in (
        ("--uncommitted", "run", "leave out what has been committed"),
        ("--last-prompt", "prompt", "only the changes for the last prompt"),
    ):
        scope.add_argument(flag, dest="scope", action="store_const", const=name, help=summary)
    commit = action("commit", "commit a run's changes, and nothing else")
    commit.add_argument(
        "-m", "--message", action="append", help="a paragraph of the message (default: made from the prompts)"
    )
    commit.add_argument("--branch", metavar="NAME", default="", help="create this branch and switch to it")
    commit.add_argument(
        "--skip-conflicts",
        action="store_true",
        help="leave out the files with changes that cannot be separated",
    )
    merge = action("merge", "write the changes in a run's worktree into the project's files")
    merge.add_argument("--undo", action="store_true", help="take the last merge back")
    merge.add_argument("--dry-run", action="store_true", help="only say what would happen to the files")
    removal = action("remove-worktree", "remove a run's worktree until the run is resumed")
    removal.add_argument("--force", action="store_true", help="even if it has work that no checkpoint keeps")
    bisect = action("bisect", "find the call after which the project's check first fails", as_json=True)
    bisect.add_argument("--check", metavar="COMMAND", help="use this command, and not the run's own check")
    fork = action("fork", "copy a run up to an event, and print the copy's id")
    fork.add_argument("--at", metavar="SEQ", type=int, help="the last event to copy (default: the end)")
    files = fork.add_mutually_exclusive_group()
    files.add_argument(
        "--into", metavar="DIR", help="an empty folder to restore the files of that moment into"
    )
    files.add_argument("--worktree", action="store_true", help="restore those files into a new git worktree")
    export = action("export", "write a run to a file")
    export.add_argument("--format", choices=["bundle", "markdown", "html"], default="bundle")
    export.add_argument("--output", metavar="FILE", required=True)
    importing = action("import", "add bundles, stirrup runs or hx runs, and print their ids", of_run=False)
    importing.add_argument("path", metavar="PATH", help="a bundle, a run's folder, or a folder of many")
    action("count", "count the tokens of a run's next request")
    action("usage", "tokens and cost by day", of_run=False)
    delete = action("delete", "delete a run, and its worktree")
    delete.add_argument("--force", action="store_true", help="even if the worktree has unmerged work")
    action("reclaim", "free the space that no run needs", of_run=False)
    return parser


def _existing_folder(text: str) -> str:
    if not os.path.isdir(path := os.path.realpath(os.path.expanduser(text))):
        raise argparse.ArgumentTypeError(f"{path} is not a folder")
    return path


def _tool_caps(text: str) -> dict[str, str]:
    from workbench.core.options import parse_tool_caps

    return parse_tool_caps(text)


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("run options").add_argument
    switch = argparse.BooleanOptionalAction
    added = [
        add("--provider", metavar="NAME", help="a profile, a preset such as ollama, or a protocol"),
        add("--base-url", metavar="URL", help="such as http://localhost:11434/v1"),
        add("--model", metavar="NAME", help="the model's name on that server"),
        add("--acp", metavar="NAME", help="let this ACP agent do the work, such as claude or codex"),
        add("--context-window", metavar="TOKENS", type=int, help="the size of the model's context"),
        add("--max-output-tokens", metavar="TOKENS", type=int, help="limit the length of each reply"),
        add("--temperature", type=float, help="from 0 to 2 (default: the server's)"),
        add(
            "--thinking",
            metavar="EFFORT|TOKENS",
            help="off, minimal, low, medium, high, xhigh, max, or a budget in tokens",
        ),
        add("--cache", choices=["none", "short", "long"], help="how long the server keeps the prompt"),
        add("--stream", action=switch, help="show replies as they arrive (default: on)"),
        add("--web-search", action=switch, help="let the model use its vendor's search"),
        add("--compact", action=switch, help="a short prompt and the core tools, for small models"),
        add(
            "--mode",
            choices=["ask", "edits", "plan", "auto", "bypass"],
            help="what runs unasked (default: ask)",
        ),
        add("--allow", metavar="RULE", action="append", help="such as 'Bash(make test)'"),
        add("--deny", metavar="RULE", action="append", help="such as 'Read(secrets/)'"),
        add(
            "--add-dir",
            metavar="DIR",
            action="append",
            dest="added_folders",
            type=_existing_folder,
            help="treat this folder as the run's own too",
        ),
        add("--check", metavar="COMMAND", help="the project's check, such as 'make test'"),
        add("--max-turns", metavar="N", type=int, help="stop after this many requests"),
        add("--max-calls", metavar="N", type=int, help="limit the tool calls for each prompt"),
        add("--max-tokens", metavar="N", type=int, help="limit the input and output tokens for each prompt"),
        add("--max-minutes", metavar="N", type=float, help="limit the time for each prompt"),
        add(
            "--cap", metavar="TOOL=N,...", dest="tool_caps", type=_tool_caps, help="the most calls of a tool"
        ),
        add(
            "--guards",
            choices=["smooth", "strict"],
            help="how strictly to limit loops and budgets (default: smooth)",
        ),
        add("--max-cost", metavar="USD", type=float, help="stop once the run has cost this much"),
        add(
            "--compact-at",
            metavar="PERCENT",
            type=int,
            help="compact at this share of the context (default: 80)",
        ),
        add("--retries", metavar="N", type=int, help="how many times to retry a failed request (default: 2)"),
    ]
    add("--trust", action="store_true", help="load the folder's own settings, hooks, skills and MCP servers")
    add("--worktree", action="store_true", help="let a new run work in a git worktree of its own")
    parser.set_defaults(option_names=[action.dest for action in added])
