"""Builds the editor's selectors for a session's mode, model and effort."""

import asyncio
from contextlib import suppress
from typing import get_args

from acp import schema as acp

from harness import Client, HarnessError, SessionInfo
from harness.formatting import MODE_DESCRIPTIONS
from harness_protocol import methods
from harness_protocol.params import ListModels
from harness_protocol.values import Effort

Option = acp.SessionConfigOptionSelect | acp.SessionConfigOptionBoolean
# What the effort selector shows until one is chosen.
NO_EFFORT = "default"
# A slow provider must not delay a session. Models that are listed later show at the next change.
_LISTING_SECONDS = 2


class Options:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._listings: dict[str, asyncio.Task[list[str]]] = {}

    async def for_session(self, info: SessionInfo) -> list[Option]:
        models = dict.fromkeys([info.model, *await self._models(info.model.partition("/")[0])], "")
        efforts = dict.fromkeys(get_args(Effort) if info.effort else (NO_EFFORT, *get_args(Effort)), "")
        return [
            _select("mode", "mode", info.mode, MODE_DESCRIPTIONS),
            _select("model", "model", info.model, dict(sorted(models.items()))),
            _select("effort", "thought_level", info.effort or NO_EFFORT, efforts),
        ]

    async def _models(self, provider: str) -> list[str]:
        if provider not in self._listings:
            self._listings[provider] = asyncio.create_task(self._list(provider))
            await asyncio.wait([self._listings[provider]], timeout=_LISTING_SECONDS)
        listing = self._listings[provider]
        return listing.result() if listing.done() else []

    async def _list(self, provider: str) -> list[str]:
        with suppress(HarnessError):
            listed = await self._client.call(methods.MODEL_LIST, ListModels(self._client.env, provider))
            return [each.model for each in listed.models]
        return []


def modes(info: SessionInfo) -> acp.SessionModeState:
    """Lists the permission modes for editors that predate ACP's config options."""
    offered = [acp.SessionMode(id=m, name=m, description=text) for m, text in MODE_DESCRIPTIONS.items()]
    return acp.SessionModeState(current_mode_id=info.mode, available_modes=offered)


def _select(name: str, category: str, current: str, values: dict[str, str]) -> Option:
    return acp.SessionConfigOptionSelect(
        id=name,
        name=name.title(),
        category=category,
        current_value=current,
        options=[
            acp.SessionConfigSelectOption(value=value, name=value, description=description or None)
            for value, description in values.items()
        ],
    )
