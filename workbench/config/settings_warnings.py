"""Warnings about a settings file that loads, but may not do what its author meant."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from pydantic import BaseModel

from workbench.config.hook_settings import COMMAND_EVENTS, event_name_hint
from workbench.config.mcp_settings import ServerSettings
from workbench.config.settings_file import MAX_REPORTED, JsonFile, KeyPath, format_key_path
from workbench.config.unknown_keys import find_unknown_keys, unknown_key_hint
from workbench.core.errors import SettingsError
from workbench.core.options import MODE_NAMES
from workbench.util.text import did_you_mean, one_line

# These keys only annotate, so they get no warning.
_ANNOTATION_KEYS = ("$schema", "$comment", "_comment", "//", "description", "statusMessage")


def describe_warnings(file: JsonFile, model: type[BaseModel], skipped_keys: Collection[str] = ()) -> str:
    """Returns the warnings as one paragraph. `skipped_keys` are top-level keys that the caller reports."""

    def hint_for(key_path: KeyPath) -> str:
        if key_path[:-1] == ("hooks",):
            return event_name_hint(str(key_path[1]))
        return unknown_key_hint(model, key_path)

    warnings = []
    if unknown := _list_keys(file, _unknown_keys_and_events(file, model), skipped_keys, hint_for):
        warnings.append(f"Workbench does not know these settings of {file.path} and ignores them: {unknown}.")
    if duplicates := _list_keys(file, file.duplicate_keys, skipped_keys):
        warnings.append(f"These settings of {file.path} override an earlier one of that name: {duplicates}.")
    for name, entry in islice(file.content.get("mcpServers", {}).items(), MAX_REPORTED):
        try:
            file.validated(ServerSettings, entry, within=("mcpServers", name))
        except SettingsError as error:
            warnings.append(f"{error} Until then, that server is not started.")
    mode = file.content.get("permissions", {}).get("defaultMode")
    if mode and mode not in MODE_NAMES:
        line = file.line_of(("permissions", "defaultMode"))
        hint = did_you_mean(mode, MODE_NAMES)
        warnings.append(
            f"{file.path}, line {line}: there is no mode {one_line(mode)}{hint}, so it is ignored."
        )
    return " ".join(warnings)


def ignored_keys(file: JsonFile, model: type[BaseModel]) -> list[str]:
    """Returns every key that has no effect. The warnings name only the first few."""
    paths = [path for path in find_unknown_keys(model, file.content) if path[-1] not in _ANNOTATION_KEYS]
    return list(dict.fromkeys(map(format_key_path, paths)))


def _unknown_keys_and_events(file: JsonFile, model: type[BaseModel]) -> Iterator[KeyPath]:
    yield from find_unknown_keys(model, file.content)
    for event in file.content.get("hooks", ()):
        if event not in COMMAND_EVENTS and event_name_hint(event):
            yield ("hooks", event)


def _list_keys(
    file: JsonFile,
    key_paths: Iterable[KeyPath],
    skipped_keys: Collection[str],
    hint_for: Callable[[KeyPath], str] | None = None,
) -> str:
    """Lists the first few keys that deserve a warning, each with its line and its hint."""
    relevant = (
        path for path in key_paths if path[-1] not in _ANNOTATION_KEYS and path[0] not in skipped_keys
    )
    entries = []
    for key_path in islice(relevant, MAX_REPORTED):
        hint = hint_for(key_path) if hint_for else ""
        entries.append(f"{format_key_path(key_path)} on line {file.line_of(key_path)}{hint}")
    if next(relevant, None) is not None:
        entries.append("and more")
    return ", ".join(entries)
