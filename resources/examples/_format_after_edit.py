"""A PostToolUse command: formats the edited file, if a formatter for its kind is installed.

The underscore keeps Workbench from loading it as a Python hook. In settings.json:

    "hooks": {"PostToolUse": [{"matcher": "Edit|MultiEdit|Write",
        "hooks": [{"type": "command", "command": "python3 -I /path/to/_format_after_edit.py"}]}]}
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

FORMATTERS = {".py": ["ruff", "format", "--no-cache"], ".go": ["gofmt", "-w"], ".rs": ["rustfmt"]}

file = Path(json.load(sys.stdin)["tool_input"]["file_path"])
formatter = FORMATTERS.get(file.suffix)
if formatter and shutil.which(formatter[0]):
    # Exit code 2 shows the formatter's complaint to the model.
    sys.exit(2 if subprocess.call([*formatter, file]) else 0)
