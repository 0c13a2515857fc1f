"""The `fetch` tool, which downloads a URL and gives the model its text."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from harness_protocol.values import Preview
from harness_server.common.text import clip
from harness_server.permissions.access import Fetch
from harness_server.permissions.decide import decide
from harness_server.tools.threads import run_cancellable
from harness_server.tools.tool import Aliases, Context, Denied, Output, Proposal, Tool, ToolError
from harness_server.tools.web import reading, urls
from harness_server.tools.web.download import Unreachable, download
from harness_server.tools.web.urls import Url

_CONVERSION_SECONDS = 30


class Arguments(Struct, frozen=True):
    url: str


def _url(args: Arguments) -> Url:
    try:
        return urls.parse(args.url)
    except ValueError as error:
        cause = clip(str(error), 200)
        raise ToolError(f"That URL cannot be fetched: {cause}. Use one like https://example.com/.") from error


def _access(args: Arguments) -> Fetch:
    # No DNS lookup before approval, since a host name alone can leak data.
    url = _url(args)
    return Fetch(url.host, url.port)


def _url_without_login(args: Arguments) -> Url:
    if (url := _url(args)).has_login:
        raise ToolError(f"fetch sends no user name or password. Without them, that URL is {url}")
    return url


def _propose(args: Arguments, _: Context) -> Proposal:
    given, sent = args.url.strip(), str(_url_without_login(args))
    note = "" if sent in (given, f"{given}/") else f"\n(written as {given})"
    return Proposal(Preview("text", f"GET {sent}{note}"))


def _check_addresses(ctx: Context, url: Url, addresses: Sequence[str]) -> None:
    assert ctx.policy
    verdict = decide(Fetch(url.host, url.port, tuple(addresses)), ctx.policy, TOOL.name)
    if verdict.action == "deny":
        raise Denied(f"Denied: {verdict.reason}. Do without it, or tell the user what you need.")
    if verdict.action == "ask" and ctx.approved is None:
        raise Denied(f"Denied: {verdict.reason}, and nobody was asked about that. Tell the user.")


async def _run(args: Arguments, ctx: Context) -> Output:
    assert ctx.policy
    try:
        page = await download(_url_without_login(args), partial(_check_addresses, ctx))
    except Unreachable as error:
        proxied = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in ctx.env)
        note = " A proxy is set, which fetch does not use." if proxied else ""
        raise ToolError(f"{error}{note}") from error
    if isinstance(page, Url):
        advice = "It redirects to another host or port. To follow, call fetch with the URL below."
        return Output(f"{advice}\n{reading.wrap_untrusted(str(page))}")
    render = partial(reading.format_page, page, ctx.policy.spill / ctx.call_id, ctx.redactor)
    try:
        return Output(await run_cancellable(render, _CONVERSION_SECONDS), failed=page.status >= 400)
    except TimeoutError:
        raise ToolError("The page took too long to convert. Look for a smaller one, or plain text.") from None


TOOL = Tool(
    "fetch",
    "Get a web page as Markdown, or text, JSON or a PDF, by its URL.",
    Arguments,
    lambda args, ctx: _access(args),
    _propose,
    _run,
    kind="fetch",
    verb="Fetch",
    hook_names=("WebFetch",),
    explain=lambda call, *_: _access(Arguments(call.subject)),
    aliases=Aliases(ignored=("prompt", "timeout"), defaults={"format": ("markdown", "text")}),
)
