"""The WebFetch tool, which fetches a web page as Markdown."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

from workbench.core.errors import ToolError
from workbench.core.proposals import ActionProposal
from workbench.core.rules import Access
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolOutput, WebResponse
from workbench.system.worker_pool import in_worker
from workbench.util.text import format_size, one_line, pluralize
from workbench.workspace.text.html_to_markdown import page_as_markdown

T = TypeVar("T")

_MAX_BYTES = 5_000_000
_MAX_REDIRECTS = 10
_TIMEOUT_SECONDS = 30
# Python's IDNA 2003 turns these into other letters, and httpx's IDNA 2008 keeps them.
_AMBIGUOUS_LETTERS = frozenset("ßς")


class WebFetchParams(Params):
    url: str
    # Models that know other agents send this unasked.
    prompt: str | None = None


def domain_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        domain = (parts.hostname or "").rstrip(".").encode("idna").decode()
        # With any of these, two parsers could disagree on where the address leads.
        is_plain = url.isprintable() and not {"@", "\\", "%", " "} & set(parts.netloc) and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in ("http", "https") or not domain:
        raise ToolError(f"{one_line(url, 200)!r} is not an http or https address without a user name.")
    if not _AMBIGUOUS_LETTERS.isdisjoint(parts.hostname or ""):
        raise ToolError(f"{parts.hostname} can stand for two domains. Write it in ASCII, in its xn-- form.")
    return domain


class WebFetch(ActionTool[WebFetchParams]):
    name = "WebFetch"
    params = WebFetchParams
    access = Access.FETCH
    read_only = True
    is_core = False

    def targets(self, args: WebFetchParams, folder: Path) -> CallTargets:
        return CallTargets(domains=(domain_of(args.url),))

    def prepare(self, args: WebFetchParams, targets: CallTargets) -> ActionProposal:
        return ActionProposal(title=f"Fetch a page from {targets.domains[0]}?", text=args.url, verb="Fetch")

    async def apply(self, args: WebFetchParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        url = args.url
        allowed = set(targets.domains)
        for _ in range(_MAX_REDIRECTS + 1):
            response = await _with_timeout(context.get(url, _MAX_BYTES), url)
            if response.location is None:
                return await _output(url, response)
            before = url
            url = urljoin(url, response.location)
            if (domain := domain_of(url)) not in allowed:
                title = f"Follow a redirect to {domain}?"
                proposal = ActionProposal(title=title, text=url, details={"From": before}, verb="Fetch")
                await context.permit(CallTargets(domains=(domain,)), proposal)
                allowed.add(domain)
        raise ToolError(f"{args.url} redirects more than {_MAX_REDIRECTS} times.")


async def _with_timeout(work: Awaitable[T], url: str) -> T:
    try:
        return await asyncio.wait_for(work, _TIMEOUT_SECONDS)
    except TimeoutError:
        raise ToolError(f"{url} took over {_TIMEOUT_SECONDS} s.") from None


async def _output(url: str, response: WebResponse) -> ToolOutput:
    text = await _with_timeout(in_worker(page_as_markdown, response.body, response.content_type, url), url)
    if text is None:
        raise ToolError(f"{url} is not text but {one_line(response.content_type) or 'of an unknown type'}.")
    if response.status >= 400:
        return ToolOutput(
            f"{url} answers {response.status}.\n{text[:2000]}".strip(), str(response.status), is_error=True
        )
    result = f"{url}\n\n{text}"
    if response.is_cut:
        result += f"\n\n[The page is cut off at the limit of {format_size(_MAX_BYTES)}.]"
    return ToolOutput(result, pluralize(len(text), "character"), content=text)
