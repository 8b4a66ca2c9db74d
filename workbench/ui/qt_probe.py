"""A script that starts Qt and prints its version and platform, for `workbench doctor`."""

import sys

from PySide6 import __version__
from PySide6.QtWidgets import QApplication

if __name__ == "__main__":
    app = QApplication(sys.argv)
    if not app.screens():
        sys.exit("Qt finds no screen.")
    print(f"PySide6 {__version__} on {app.platformName()}")
