"""Finding programs, and what Windows needs around them, as far as it shows on any system."""

import subprocess
from pathlib import Path

import pytest

from workbench.system.programs import which
from workbench.system.supervisor import script_file
from workbench.util import atomic_files


def test_no_program_is_taken_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "tool").touch(0o755)
    monkeypatch.chdir(tmp_path)
    assert (which("tool", ".::/nowhere"), which("tool", str(tmp_path))) == (None, str(tmp_path / "tool"))


def test_a_script_file_gives_the_shell_the_exact_command():
    command = f""": {"x" * 9000}; printf '%s' 'a\\\\b "é"'; no-such-program"""
    with script_file(command) as script:
        done = subprocess.run(["bash", script], capture_output=True, text=True, check=False)
    assert (done.stdout, "line 1: no-such-program" in done.stderr) == ('a\\\\b "é"', True)
    assert not Path(script).parent.exists()


def test_a_file_in_use_is_tried_a_limited_number_of_times(monkeypatch):
    def fails(times):
        errors = iter([PermissionError()] * times)

        def operation():
            if error := next(errors, None):
                raise error
            return "done"

        return operation

    monkeypatch.setattr(atomic_files, "_RETRY_SECONDS", (0, 0))
    assert atomic_files.retry_while_in_use(fails(2)) == "done"
    with pytest.raises(PermissionError):
        atomic_files.retry_while_in_use(fails(3))
