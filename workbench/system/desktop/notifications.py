"""Shows a desktop notification. Where none can be shown, nothing happens."""

import contextlib
import html
import subprocess
import sys

from workbench.config.app_dirs import APP_ID
from workbench.system.process import DETACHED, user_environment

_TIMEOUT_SECONDS = 3
# Both scripts take the texts from variables, so that no text is ever read as code.
_APPLESCRIPT = 'display notification (system attribute "TEXT") with title (system attribute "TITLE")'
_POWERSHELL = """
Add-Type -AssemblyName System.Windows.Forms, System.Drawing
$icon = New-Object Windows.Forms.NotifyIcon
$icon.Icon = [Drawing.SystemIcons]::Application; $icon.Visible = $true
$icon.ShowBalloonTip(2000, $env:TITLE, $env:TEXT, 'Info'); Start-Sleep 2; $icon.Dispose()
"""


def notify(title: str, text: str) -> None:
    """Shows a notification. This may block for a few seconds."""
    scripts = {
        "darwin": ["osascript", "-e", _APPLESCRIPT],
        "win32": ["powershell", "-NoProfile", "-WindowStyle", "Hidden", "-Command", _POWERSHELL],
    }
    if argv := scripts.get(sys.platform):
        environment = user_environment() | {"TITLE": title, "TEXT": text}
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                argv,
                env=environment,
                capture_output=True,
                timeout=2 * _TIMEOUT_SECONDS,
                check=False,
                **DETACHED,
            )
    else:
        _notify_over_dbus(title, text)


def _notify_over_dbus(title: str, text: str) -> None:
    from jeepney import DBusAddress, DBusErrorResponse, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    name = "org.freedesktop.Notifications"
    # A server reads the body as markup, and the title as plain text.
    body = html.escape(text, quote=False)
    hints = {"desktop-entry": ("s", APP_ID)}
    call = new_method_call(
        DBusAddress("/org/freedesktop/Notifications", name, name),
        "Notify",
        "susssasa{sv}i",
        ("Workbench", 0, APP_ID, title, body, [], hints, -1),
    )
    # KeyError and RuntimeError mean that there is no session bus.
    with (
        contextlib.suppress(OSError, KeyError, RuntimeError, ValueError, DBusErrorResponse),
        open_dbus_connection(auth_timeout=_TIMEOUT_SECONDS) as bus,
    ):
        bus.send_and_get_reply(call, timeout=_TIMEOUT_SECONDS)
