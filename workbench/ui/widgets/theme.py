"""Colours, fonts and icons: one set of tokens for light and one for dark."""

import math
import tomllib
from functools import cache
from string import Template

from PySide6.QtCore import QObject, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from workbench.config.app_dirs import Appearance
from workbench.util.resources import RESOURCES, resource_text

GRID = 8
# The greatest width of the conversation and the composer, which keeps lines readable.
COLUMN_WIDTH = 760
RUNS_WIDTH = 33 * GRID
EVENTS_WIDTH = 48 * GRID
# Zoom levels in per cent. Zoom applies to the conversation, the composer, code and diffs.
ZOOMS = (80, 90, 100, 110, 125, 150, 175, 200)

_TEXT_PIXELS = 13
_CODE_PIXELS = 12
_CODE_FAMILIES = ["JetBrains Mono", "SF Mono", "Menlo", "Cascadia Mono", "Consolas", "DejaVu Sans Mono"]
# Maps a theme token to the Qt palette roles that take its colour.
_PALETTE = {
    "background": ("Window", "Base", "Button"),
    "panel": ("AlternateBase",),
    "text": ("WindowText", "Text", "ButtonText", "HighlightedText", "ToolTipText"),
    "muted": ("PlaceholderText",),
    "selection": ("Highlight",),
    "accent": ("Link", "Accent"),
}

# GNOME and macOS give these their own font, which would win over the application's.
_CLASSES_WITH_A_DESKTOP_FONT = (
    "QLabel QPushButton QToolButton QCheckBox QRadioButton QMenu QMenuBar QMenuItem QComboMenuItem QTipLabel"
    " QComboLineEdit QAbstractItemView QListView QHeaderView QListBox QStatusBar QMessageBox QDockWidgetTitle"
    " QTabBar QGroupBox"
).split()


def tokens(name: str) -> dict[str, str]:
    """Return the colours of the named theme, by token."""
    return tomllib.loads(resource_text(f"themes/{name}.toml"))


class Theme(QObject):
    """The app's colours, fonts and icons. `theme()["accent"]` is the colour of a token."""

    changed = Signal()

    def __init__(self, app: QApplication) -> None:
        super().__init__(app)
        self._app = app
        self.appearance: Appearance = "system"
        self.name = ""
        self._colours: dict[str, QColor] = {}
        self._icons: dict[tuple[str, str, str, int], QIcon] = {}
        app.setStyle("Fusion")
        self.text_font = QFont(app.font())
        self.text_font.setFamilies(["Inter", *self.text_font.families()])
        self.text_font.setPixelSize(_TEXT_PIXELS)
        app.setFont(self.text_font)
        for class_name in _CLASSES_WITH_A_DESKTOP_FONT:
            app.setFont(self.text_font, class_name)  # type: ignore[arg-type]  # The stubs want bytes.
        self.zoom = 100
        # This is `text_font` at the current zoom level.
        self.prose_font = QFont(self.text_font)
        self.code_font = QFont(
            [*_CODE_FAMILIES, QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()]
        )
        self.code_font.setStyleHint(QFont.StyleHint.Monospace)
        self.code_font.setPixelSize(_CODE_PIXELS)
        # Ligatures would show `!=` as another character than the one being approved.
        for feature in ("calt", "liga"):
            self.code_font.setFeature(QFont.Tag(feature), 0)
        app.styleHints().colorSchemeChanged.connect(self._apply)
        self._apply()

    def choose(self, appearance: Appearance) -> None:
        self.appearance = appearance
        self._apply()

    def zoomed(self, pixels: int) -> int:
        return round(pixels * self.zoom / 100)

    def set_zoom(self, zoom: int) -> None:
        """Change to the zoom level that is nearest to the given one."""
        nearest = min(ZOOMS, key=lambda level: abs(level - zoom))
        if nearest != self.zoom:
            self.zoom = nearest
            self.prose_font.setPixelSize(self.zoomed(_TEXT_PIXELS))
            self.code_font.setPixelSize(self.zoomed(_CODE_PIXELS))
            self.changed.emit()

    def step_zoom(self, step: int) -> None:
        index = ZOOMS.index(self.zoom) + step
        self.set_zoom(ZOOMS[min(max(index, 0), len(ZOOMS) - 1)])

    def _apply(self) -> None:
        system = "dark" if self._app.styleHints().colorScheme() == Qt.ColorScheme.Dark else "light"
        name = system if self.appearance == "system" else self.appearance
        if name == self.name:
            return
        self.name = name
        values = tokens(name)
        self._colours = {token: QColor(value) for token, value in values.items()}
        palette = QPalette(self["raised"], self["background"])
        for token, roles in _PALETTE.items():
            for role in roles:
                palette.setColor(QPalette.ColorRole[role], self[token])
        self._app.setPalette(palette)
        style_sheet = Template(resource_text("themes/style.qss"))
        icons_folder = (RESOURCES / "icons").as_posix()
        self._app.setStyleSheet(style_sheet.substitute(values, name=name, icons=icons_folder))
        self.changed.emit()

    def __getitem__(self, token: str) -> QColor:
        return self._colours[token]

    def paint_icon(
        self, painter: QPainter, name: str, token: str, x: float, y: float, size: int = 16
    ) -> None:
        _renderer(name, self[token].name()).render(painter, QRectF(x, y, size, size))

    def icon(self, name: str, token: str = "muted", size: int = 16) -> QIcon:
        key = self.name, name, token, size
        if key not in self._icons:
            self._icons[key] = self._render_icon(name, token, size)
        return self._icons[key]

    def _render_icon(self, name: str, token: str, size: int) -> QIcon:
        icon = QIcon()
        max_scale = max(math.ceil(self._app.devicePixelRatio()), 2)
        for mode, colour in ((QIcon.Mode.Normal, token), (QIcon.Mode.Disabled, "outline")):
            for scale in range(1, max_scale + 1):
                pixmap = QPixmap(size * scale, size * scale)
                pixmap.fill(Qt.GlobalColor.transparent)
                with QPainter(pixmap) as painter:
                    self.paint_icon(painter, name, colour, 0, 0, size * scale)
                icon.addPixmap(pixmap, mode)
        return icon


@cache
def _renderer(name: str, colour: str) -> QSvgRenderer:
    return QSvgRenderer(resource_text(f"icons/{name}.svg").replace("currentColor", colour).encode(), theme())


@cache
def theme() -> Theme:
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    return Theme(app)
