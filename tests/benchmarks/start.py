"""From the start of the process to the window's first paint, to typing, and to being ready."""

import json
import subprocess
import sys
import time

from tests.benchmarks.harness import environment_of, report, scratch
from tests.support.model_server import ModelServer
from tests.support.waiting import wait_until

# Both programs run under this. It notes the end of the first frame, types, and waits for the panels.
WATCH = """
import json, os, sys, time
from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QPlainTextEdit

times, show = {}, QMainWindow.show

def look(window, timer):
    edit = window.findChild(QPlainTextEdit, "composer")
    if "paint" not in times:
        window.repaint()
        times["paint"] = time.time()
        key = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_A, Qt.KeyboardModifier.NoModifier, "a")
        QApplication.postEvent(edit, key)
    elif edit.toPlainText() == "a":
        times.setdefault("typing", time.time())
        if not hasattr(window, "commands") or window.commands["new-run"].isEnabled():
            window.repaint()
            print(json.dumps(times | {"ready": time.time()}), flush=True)
            os._exit(0)
    timer.setInterval(5)

def watched(window):
    show(window)
    timer = QTimer(window)
    timer.timeout.connect(lambda: window.windowHandle().isExposed() and look(window, timer))
    timer.start(0)

QMainWindow.show = watched
"""
BARE = """
app, window = QApplication([]), QMainWindow()
window.setCentralWidget(QPlainTextEdit(objectName="composer"))
window.show()
app.exec()
"""
OURS = """
from workbench.cli.main import main
main([sys.argv[1], "--base-url", "http://127.0.0.1:9/v1", "--model", "mock"])
"""


def started(program, home, folder):
    environment, began = {"QT_QPA_PLATFORM": "offscreen"} | environment_of(home), time.time()
    done = subprocess.run(
        [sys.executable, "-c", WATCH + program, folder], env=environment, capture_output=True
    )
    assert done.stdout, done.stderr
    return {name: moment - began for name, moment in json.loads(done.stdout).items()}


def first_request(home, folder, prompt):
    """The seconds from the start of a window that is given a prompt until the server has the request."""
    with ModelServer() as server:
        flags = ["--prompt", prompt, "--base-url", server.url, "--model", "mock"]
        environment, began = {"QT_QPA_PLATFORM": "offscreen"} | environment_of(home), time.time()
        with subprocess.Popen(
            [sys.executable, "-m", "workbench", folder, *flags], env=environment, stderr=subprocess.DEVNULL
        ) as process:
            try:
                wait_until(lambda: server.bodies)
                return time.time() - began
            finally:
                process.kill()


def main(scale):
    with scratch() as (home, folder):
        pairs = [(started(OURS, home, folder), started(BARE, home, folder)) for _ in range(9)]
        # The prompts differ, since the window asks before it repeats a task.
        requests = [first_request(home, folder, f"Task {number}") for number in range(9)]
    bare = [each["paint"] for _, each in pairs]
    for name, words in (("paint", "First paint"), ("typing", "Typing accepted"), ("ready", "Fully ready")):
        report(words, [each[name] for each, _ in pairs], "a bare window", bare)
    report("The first request", requests, "a bare window", bare)
