import os
import subprocess

import pytest

from tests.support.policy import decision


@pytest.fixture
def project(folder):
    """A repository with an ignored secret, a link that leads out, and a name that looks like an option."""
    for name, text in {
        "README.md": "# Shop\nTODO: tax\n",
        "src/app.py": "def total():\n    return 1\n",
        "src/util.py": "import os\n",
        "sub/data.json": '{"name": "shop"}\n',
        "odd/-oowned": "b\na\n",
        ".gitignore": ".env\n",
        ".env": "TOKEN=hidden\n",
        "../outside": "hidden\n",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (10**9, 10**9))
    (folder / "odd" / "out").symlink_to("../../outside")
    (folder / "odd" / "up").symlink_to("../..")
    script = "git init -q && git add . && git -c user.name=a -c user.email=b commit -qm First"
    subprocess.run(script, shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture
def judge(home, project):
    return lambda command, **options: decision(home, project, "Bash", {"command": command}, **options)
