"""Checks that every import of every Windows binary resolves. Wine runs a program even if some do not."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pefile

# Every Windows 10 from version 1809 on has these. Qt needs that version, and takes ICU from it.
_OF_WINDOWS = re.compile(
    r"(api-ms-win-[\w-]+|advapi32|authz|bcrypt|bcryptprimitives|comctl32|comdlg32|crypt32|d2d1|d3d9|d3d11|d3d12"
    r"|dbghelp|dnsapi|dwmapi|dwrite|dxgi|gdi32|icuuc|imm32|iphlpapi|kernel32|lz32|mpr|mscms|msvcrt|mswsock|ncrypt|netapi32|ntdll"
    r"|ole32|oleaut32|propsys|psapi|rpcrt4|secur32|setupapi|sfc|shell32|shlwapi|uiautomationcore|user32|userenv"
    r"|uxtheme|version|winhttp|winmm|ws2_32|wtsapi32)\.dll"
)
_WINE_MARKS = (b"Wine builtin DLL", b"Wine placeholder DLL")
# The folders that Python, PySide6 and pywin32 add to the search for libraries. Wheels add their `.libs`.
_SEARCHED = (
    "",
    "DLLs",
    "Lib/site-packages/PySide6",
    "Lib/site-packages/shiboken6",
    "Lib/site-packages/pywin32_system32",
)


def binaries_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in (".exe", ".dll", ".pyd")]


def _parsed(path: Path, directory: str) -> pefile.PE:
    binary = pefile.PE(path, fast_load=True, max_symbol_exports=100_000)
    binary.parse_data_directories([pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{directory}"]])
    return binary


@cache
def _exports_of(path: Path) -> set[bytes | int]:
    table = getattr(_parsed(path, "EXPORT"), "DIRECTORY_ENTRY_EXPORT", None)
    symbols = table.symbols if table else ()
    return {symbol.name for symbol in symbols} | {symbol.ordinal for symbol in symbols}


def find_problems(python: Path) -> Iterator[str]:
    """Yields a sentence for each fault among the binaries under a Python's folder."""
    binaries = binaries_in(python)
    by_place = {(path.parent, path.name.lower()): path for path in binaries}
    for path in binaries:
        name = path.relative_to(python)
        is_stand_in = _OF_WINDOWS.fullmatch(path.name.lower()) or path.name.lower().startswith("icu")
        if is_stand_in or any(mark in path.read_bytes()[:200] for mark in _WINE_MARKS):
            yield f"{name} would take the place of a part of Windows."
        folders = [
            path.parent,
            *(python / each for each in _SEARCHED),
            *python.glob("Lib/site-packages/*.libs"),
        ]
        for entry in getattr(_parsed(path, "IMPORT"), "DIRECTORY_ENTRY_IMPORT", ()):
            wanted = entry.dll.decode().lower()
            library = next(
                (by_place[folder, wanted] for folder in folders if (folder, wanted) in by_place), None
            )
            if library is None and not _OF_WINDOWS.fullmatch(wanted):
                yield f"{name} imports {wanted}, which is neither shipped nor a part of Windows."
            elif library:
                missing = {each.name or each.ordinal for each in entry.imports} - _exports_of(library)
                if missing:
                    yield f"{name} imports {missing.pop()!r}, which {library.relative_to(python)} lacks."
