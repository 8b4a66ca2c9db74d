import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.model_server import call
from tests.support.runs import answer, reply
from workbench.core.errors import ToolError
from workbench.tools.builtin import web_fetch

PAGE = (
    "<html><title>Café</title><script>evil()</script>"
    "<h1>Guide</h1><p>See <a href='/b'>this</a>.<pre>a_b  c</pre>"
)


@pytest.fixture
def site():
    pages, seen, ended = {}, [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            seen.append((self.path, self.headers))
            status, headers, body = pages.get(self.path, (404, {}, b"No such page"))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            ended.wait() if body is None else self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        server.pages, server.seen, server.url = pages, seen, f"http://127.0.0.1:{server.server_port}"
        yield server
        ended.set()
        server.shutdown()


def fetch(url):
    return call("WebFetch", url=url)


async def test_it_asks_by_domain_and_returns_readable_text(runs, site, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "sk-very-secret")
    site.pages["/a"] = (302, {"location": "/page", "set-cookie": "a=b"}, b"")
    site.pages["/page"] = (200, {"content-type": "text/html; charset=latin-1"}, PAGE.encode("latin-1"))
    run = await runs.start([fetch(f"{site.url}/a"), fetch(f"{site.url}/missing")], mode="auto")
    assert (await reply(run, always="run")).proposal.rules == ("WebFetch(domain:127.0.0.1)",)
    await run.wait()
    assert runs.server.results == [
        f"{site.url}/page\n\nCafé\n\n# Guide\n\nSee [this]({site.url}/b).\n\n```\na_b  c\n```",
        f"{site.url}/missing answers 404.\nNo such page",
    ]
    assert not any("authorization" in headers or "cookie" in headers for _, headers in site.seen)


@pytest.mark.parametrize("approved", [True, False])
async def test_a_redirect_to_another_domain_asks_again(runs, site, approved):
    # The same server, by another name.
    site.pages["/a"] = (301, {"location": site.url.replace("127.0.0.1", "127.1") + "/b"}, b"")
    site.pages["/b"] = (200, {}, b"There")
    run = await runs.start(fetch(f"{site.url}/a"), allow=["WebFetch(domain:127.0.0.1)"])
    assert (await answer(run, approved=approved)).proposal.title == "Follow a redirect to 127.1?"
    await run.wait()
    assert [path for path, _ in site.seen] == ["/a", "/b"][: 1 + approved]
    assert runs.of_type("tool.finished")[0].decided_by == "user"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<head><title>Shop</title><meta charset=utf-8><body><p>Open", "Shop\n\nOpen"),
        ("<a href='//a\uff1fb'>One</a> <a href='//[c'>Two</a>", "[One](//a\uff1fb) [Two](//[c)"),
    ],
)
async def test_a_page_with_an_open_head_or_a_malformed_link_is_read(runs, site, page, text):
    site.pages["/page"] = (200, {"content-type": "text/html; charset=utf-8"}, page.encode())
    results = await runs.complete(fetch(f"{site.url}/page"), mode="bypass")
    assert results == [f"{site.url}/page\n\n{text}"]


async def test_its_limits(runs, site, monkeypatch):
    site.pages["/big"] = (200, {"content-encoding": "gzip"}, gzip.compress(b"word " * 4_000_000))
    site.pages["/binary"] = (200, {"content-type": "application/zip"}, b"PK\0\1\2\0" * 9)
    site.pages["/loop"] = (302, {"location": "/loop"}, b"")
    site.pages["/file"] = (302, {"location": "file:///nothing"}, b"")
    urls = [f"{site.url}/{name}" for name in ("big", "binary", "loop", "file")] + [
        site.url.replace("//", "//a@")
    ]
    results = await runs.complete([fetch(url) for url in urls])
    assert len(results[0]) < 101_000
    expected = ["cut off", "not text", "more than 10 times", "not an http", "user name"]
    assert [words in result for words, result in zip(expected, results, strict=True)] == [True] * 5

    monkeypatch.setattr(web_fetch, "_TIMEOUT_SECONDS", 0.2)
    site.pages["/slow"] = (200, {}, None)
    assert "took over 0.2 s" in (await runs.complete(fetch(f"{site.url}/slow")))[0]


@pytest.mark.parametrize("host", ["straße.test", "STRAẞE.test", "σοφός.test"])
def test_the_domain_that_is_approved_is_the_one_that_is_fetched(folder, host):
    def domains_of(host):
        return web_fetch.WebFetch().targets(web_fetch.WebFetchParams(url=f"http://{host}/ß"), folder).domains

    with pytest.raises(ToolError, match="xn--"):
        domains_of(host)
    fetched = httpx.URL(f"http://{host}").raw_host.decode()
    assert domains_of(fetched) == (fetched,)
    assert domains_of("bücher.test") == (httpx.URL("http://bücher.test").raw_host.decode(),)
