"""Decides which other origins' pages may connect, such as a web app that watches several daemons."""

import asyncio

import msgspec

from harness_protocol.errors import InvalidParams, NotFound
from harness_server.api.caller import Daemon
from harness_server.api.previews import origins
from harness_server.settings.schema import Origin


def admitted(daemon: Daemon) -> list[str]:
    """Returns the origins in `server.allowed_origins`, except any at which a job's page can run."""
    return [each for each in _listed(daemon) if not _is_for_previews(daemon, each)]


async def admit(daemon: Daemon, url: str) -> str:
    """Adds a page's origin to `server.allowed_origins`, and returns it as a browser writes it."""
    origin = _origin_of(url)
    if _is_for_previews(daemon, origin):
        raise InvalidParams(
            f"{origin} is for jobs' previews, where the model's code runs. Give the web app's address."
        )
    if origin not in _listed(daemon):
        additions: dict[tuple[str, ...], list[str]] = {("server", "allowed_origins"): [origin]}
        await asyncio.to_thread(daemon.services.settings.extend, {}, additions, private=False)
    return origin


async def withdraw(daemon: Daemon, url: str) -> str:
    origin, listed = _origin_of(url), _listed(daemon)
    paired = {device.origin for device in await daemon.services.store.devices.all()}
    if origin not in (*listed, *paired):
        raise NotFound(f"{origin} is not admitted. `harness devices origins` lists those that are.")
    rest = [each for each in listed if each != origin]
    await asyncio.to_thread(daemon.services.settings.change, {"server.allowed_origins": rest or None})
    return origin


def _listed(daemon: Daemon) -> list[str]:
    return [origins.normalize(each) for each in daemon.services.settings.last_good().server.allowed_origins]


def _origin_of(url: str) -> str:
    try:
        return msgspec.convert(origins.normalize(url), Origin)
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidParams(
            f"{url} is not a page's address. Write it like https://harness.example.com, with no wildcard."
        ) from error


def _is_for_previews(daemon: Daemon, origin: str) -> bool:
    host = origins.authority(origin)
    configured = map(origins.authority, daemon.services.settings.last_good().server.preview_urls)
    return origins.is_generated(host) or host in configured or daemon.previews.at(host) is not None
