"""A new user's way from the first screen to a reply."""

from PySide6.QtWidgets import (
    QFileDialog,
)

from tests.support.waiting import until
from workbench.config.presets import presets
from workbench.config.settings import load_settings
from workbench.providers import discovery


async def test_a_new_user_is_led_to_a_folder_and_a_model(open_window, server, folder, home):
    app = await open_window("Hello.", flags={}, folder=None)
    await app.send("Hi")
    chooser = app.window.findChild(QFileDialog)
    chooser.selectFile(str(folder))
    chooser.accept()
    await app.do("send")

    dialog = app["model-page"]
    await until(dialog.in_file.isVisible)
    for field, text in (
        (dialog.base_url, "localhost"),
        (dialog.model.lineEdit(), "typed"),
        (dialog.key, "sk-typed"),
    ):
        field.setText(text)
    for words, mend in (
        ("not an address", lambda: dialog.base_url.setText(server.url)),
        ("Tick the box", dialog.in_file.click),
    ):
        dialog.save.click()
        await until(lambda words=words: words in dialog.problem.text())
        mend()
    dialog.save.click()
    await until(lambda: app.current.has_model)

    await app.do("send")
    await app.shows("Hello.")
    assert server.headers[0]["authorization"] == "Bearer sk-typed"
    assert (load_settings(home).options.model, app.current.folder) == ("typed", folder)
    assert "sk-typed" not in home.settings_file.read_text()


async def test_the_first_screen_lists_what_it_finds_and_one_click_starts(
    open_window, server, closed_url, monkeypatch
):
    local = [
        presets()["llamacpp"]._replace(base_url=server.url),
        presets()["ollama"]._replace(base_url=closed_url),
    ]
    monkeypatch.setattr(discovery, "local_presets", lambda: local)
    monkeypatch.setenv("GROQ_API_KEY", "gsk-secret")
    server.pages["/v1/models"] = {"data": [{"id": "embedder"}, {"id": "tiny", "meta": {"n_ctx": 4096}}]}
    app = await open_window("Hello.", flags={})
    assert "Its key is in GROQ_API_KEY\nllama.cpp\nRunning here, with tiny" in app.labels
    app.click("Use llama.cpp")
    await until(lambda: "4,096 tokens is too small" in app.labels)
    await app.send("Hi")
    await app.shows("Hello.")
    await until(lambda: "context 3%" in app.labels)
    assert not any("authorization" in headers for headers in server.headers)


async def test_nothing_is_probed_once_there_is_a_model(open_window, monkeypatch):
    probes = []
    monkeypatch.setattr(discovery, "local_presets", lambda: probes.append(1) or [])
    await open_window()
    await open_window(tour=True, flags={})
    assert not probes
