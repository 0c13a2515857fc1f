"""The open previews, and the browsers that are signed in to each."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import urlsplit

from msgspec import Struct, field

from harness_server.api.previews import origins
from harness_server.processes.job_table import Job, JobTable
from harness_server.store.records import digest

LINK_PARAMETER = "harness-preview"
LINK_SECONDS = 300
# Of unused links, and of signed-in browsers. The oldest gives way.
MAX_SIGN_INS = 100


class Preview(Struct, eq=False):
    """One port of one job, at one origin."""

    table: JobTable
    job: Job
    port: int
    origin: str
    # The address or wildcard that `origin` was made from.
    pattern: str
    clock: Callable[[], float]
    # The names and values of the cookies that the job has set, oldest first.
    own_cookies: dict[bytes, None] = field(default_factory=dict)
    # For each request under way, the event that cuts it off, and its device's id.
    requests: dict[asyncio.Event, str] = field(default_factory=dict)
    # Held while a socket is opened, so that a burst of requests takes only one of the daemon's threads.
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    # By a secret's digest: each unused link's device and deadline, and each cookie's device.
    _links: dict[str, tuple[str, float]] = field(default_factory=dict)
    _cookies: dict[str, str] = field(default_factory=dict)

    @property
    def is_local(self) -> bool:
        """Whether it has a name of its own under `localhost`, which shares no cookies with another site."""
        return "*" in self.pattern and (urlsplit(self.origin).hostname or "").partition(".")[2] == "localhost"

    @property
    def is_reused(self) -> bool:
        """Whether other jobs' pages have this origin before and after it."""
        return "*" not in self.pattern

    def link(self, device_id: str) -> str:
        """Returns a URL that signs one browser in, on behalf of a device."""
        code = secrets.token_urlsafe(32)
        self._links[digest(code.encode())] = device_id, self.clock() + LINK_SECONDS
        self._links = dict(list(self._links.items())[-MAX_SIGN_INS:])
        return f"{self.origin}/?{LINK_PARAMETER}={code}"

    def claim(self, code: str) -> str | None:
        """Uses up a link's code. Returns the value for the browser's cookie, or None if the code is bad."""
        device_id, deadline = self._links.pop(digest(code.encode()), ("", 0))
        if deadline < self.clock():
            return None
        cookie = secrets.token_urlsafe(32)
        self._cookies[digest(cookie.encode())] = device_id
        self._cookies = dict(list(self._cookies.items())[-MAX_SIGN_INS:])
        return cookie

    def device_of(self, cookies: Iterable[bytes]) -> str | None:
        return next(filter(None, (self._cookies.get(digest(cookie)) for cookie in cookies)), None)

    def sign_out(self, device_id: str | None = None) -> None:
        """Ends a device's links, sign-ins and open requests, or everyone's."""
        self._links = {key: link for key, link in self._links.items() if device_id not in (None, link[0])}
        self._cookies = {key: by for key, by in self._cookies.items() if device_id not in (None, by)}
        for cut_off, by in self.requests.items():
            if device_id in (None, by):
                cut_off.set()


class Previews:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        # By authority, least recently opened first.
        self._open: dict[str, Preview] = {}
        self._closers: dict[Preview, asyncio.Task[None]] = {}

    def at(self, authority: str) -> Preview | None:
        return self._open.get(authority)

    def open(self, table: JobTable, job: Job, port: int, patterns: Sequence[str]) -> Preview:
        """Finds or opens a port's preview at one of `patterns`. If all are in use, it replaces the oldest."""
        candidates = [each for each in self._open.values() if each.pattern in patterns]
        if preview := next((each for each in candidates if each.job is job and each.port == port), None):
            key = origins.authority(preview.origin)
            self._open[key] = self._open.pop(key)
            return preview
        free = (each for each in patterns if origins.authority(each) not in self._open)
        pattern = next(free, candidates[0].pattern if candidates else patterns[0])
        preview = Preview(table, job, port, origins.generate(pattern), pattern, self._clock)
        if replaced := self.at(origins.authority(preview.origin)):
            self._close(replaced)
        self._open[origins.authority(preview.origin)] = preview
        self._closers[preview] = asyncio.create_task(self._close_with_job(preview))
        return preview

    def revoke(self, device_id: str) -> None:
        for preview in self._open.values():
            preview.sign_out(device_id)

    def close(self) -> None:
        for preview in list(self._open.values()):
            self._close(preview)

    async def _close_with_job(self, preview: Preview) -> None:
        await preview.job.process.all_exited.wait()
        self._close(preview)

    def _close(self, preview: Preview) -> None:
        del self._open[origins.authority(preview.origin)]
        self._closers.pop(preview).cancel()
        preview.sign_out()
