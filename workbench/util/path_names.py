"""The other names that a file has on Windows and macOS. Rules bind a file whatever a call names it.

Every search loads this module in a worker, so it must stay light.
"""

import os
import re
import stat
import sys

IS_WINDOWS = sys.platform == "win32"
# The usual file systems of these two take `SECRETS` and `secrets` for the same name.
IGNORES_CASE = sys.platform in ("win32", "darwin")

# Git's bash, Cygwin, a path that skips Windows' own parsing, and this machine's administrative shares.
_OTHER_DRIVE_PREFIX = re.compile(
    r"(?: (?:/cygdrive)?/(?P<bash>[a-z]) | //[?.]/(?P<device>[a-z]):"
    r"| //(?:localhost|127\.0\.0\.1)/(?P<share>[a-z])\$ )(?:/|$)",
    re.IGNORECASE | re.VERBOSE,
)
_DRIVE_IN_A_RULE = re.compile(r"(?:/{0,2}([a-z]):|//([a-z]))(?=/|$)", re.IGNORECASE)
_SHARE_IN_A_RULE = re.compile(r"//[^/*?\[]+/[^/*?\[]+")
# These streams are the file or the folder itself.
_MAIN_STREAM = re.compile(r"(::\$data|:(\$i30)?:\$index_allocation)$", re.IGNORECASE)


def fold_case(path: str) -> str:
    return path.lower() if IGNORES_CASE else path


def usual_spelling(path: str) -> str:
    """Returns the name that leads to the same file and that rules use."""
    return usual_windows_spelling(path) if IS_WINDOWS else path


def usual_windows_spelling(path: str) -> str:
    """Short names, such as `PROGRA~1`, and letter case are left to `realpath`, which asks the disk."""
    path = re.sub(r"(?i)^//[?.]/unc/", "//", path.replace("\\", "/"))
    if prefix := _OTHER_DRIVE_PREFIX.match(path):
        drive = prefix["bash"] or prefix["device"] or prefix["share"]
        path = f"{drive.upper()}:/{path[prefix.end() :]}"
    if path.startswith(("//./", "//?/")):  # It names a device, which lies in no folder.
        return path
    names = []
    for name in path.split("/"):
        # Windows drops dots and spaces from the end of a name.
        names.append(_MAIN_STREAM.sub("", name).rstrip(". ") or name)
    path = "/".join(names)
    return path[0].upper() + path[1:] if re.match("[a-z]:/", path) else path


def without_stream(path: str) -> str:
    """Returns the file that a path such as `C:/a.txt:hidden` is a part of."""
    return re.sub(r"(?<=[^/:]{2}):[^/]*$|(?<=/.):[^/]*$", "", path) if IS_WINDOWS else path


def split_windows_rule(pattern: str) -> tuple[str, str]:
    """Returns the drive or the share on which a rule's path begins, or "", and the rest with slashes."""
    pattern = pattern.replace("\\", "/")
    if drive := _DRIVE_IN_A_RULE.match(pattern):
        return f"{(drive[1] or drive[2]).upper()}:/", pattern[drive.end() :]
    if share := _SHARE_IN_A_RULE.match(pattern):
        return f"{share[0]}/", pattern[share.end() :]
    return "", pattern


def program_name(word: str) -> str:
    """Returns the usual name of the program that a command's first word starts."""
    if IS_WINDOWS:
        return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")
    return fold_case(word.rpartition("/")[2])


def with_slashes(glob: str) -> str:
    """On Windows a backslash separates folders, and escapes nothing."""
    return glob.replace("\\", "/") if IS_WINDOWS else glob


def is_junction(status: os.stat_result) -> bool:
    """Says whether the result of `lstat` is of Windows' other kind of link, which passes for a folder."""
    if sys.platform == "win32":
        return status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def is_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() or (IS_WINDOWS and is_junction(entry.stat(follow_symlinks=False)))
