"""Changes a request that a server has refused for one part of it, so that the session can go on."""

import math
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from harness_server.common.regex import lazy_regex
from harness_server.providers import error_wordings as wordings
from harness_server.providers.lenient_json import Json
from harness_server.providers.limits import ModelLimits
from harness_server.providers.wire_format import Target

# The fields that a request can do without, and the words by which an error names each. The first match is
# dropped. A path goes through lists, so "tools.strict" is that field of every tool.
_OPTIONAL_FIELDS = {
    ("reasoning.summary",): r"reasoning.{1,4}summar|\Wsummary\W",
    ("include",): r"encrypted.content|\binclude\b['\"`:]",
    ("stream_options",): r"stream_options|include_usage",
    ("stream", "stream_options"): r"verified to stream|['\"`]stream['\"`]|streaming is not",
    ("prompt_cache_key",): r"prompt_cache_key",
    ("cache_control",): r"cache_control",
    ("system.cache_control",): r"cache_control",
    # Without the field, OpenAI would keep the conversation.
    ("store",): r"\bstore\b(?!.{0,10}set to)",
    ("tools.eager_input_streaming",): r"eager_input_streaming",
    ("tools.strict",): r"\bstrict\b",
    ("thinking.display",): r"\bdisplay\b",
    ("output_config",): r"output_config|effort",
    ("reasoning_effort",): r"reasoning|effort|think",
    ("reasoning",): r"reasoning|effort|think",
    ("thinking",): r"thinking(?!.{0,40}block)|adaptive",
}
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ABOUT_LIMIT = lazy_regex(r"max_?(completion_|output_?|new_)?tokens|(output|completion) tokens", re.I)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_RESENT_REASONING = lazy_regex(r"messages\W.{0,80}\breasoning|reasoning_(content|details)", re.I)
_ABOUT_FREEFORM = lazy_regex(r"custom|freeform|grammar|\btools?\b.{0,60}\b(type|function|format)", re.I)
_STATED_WINDOW = lazy_regex(r"(?:context (?:length|window)|_len|total_tokens)(?: is | of |=| \()(\d{3,9})")
_SMALLEST_LIMIT = 256


class Adaptation(Struct, frozen=True):
    """One change to a model's requests. `summary` ends a sentence that tells the user of it."""

    summary: str
    # New values for fields of the `Target`, and the highest that its limits may be.
    target: dict[str, Any] = {}
    max_output_tokens: int | None = None
    window: int | None = None
    # Paths to remove from the request's body, and a field to rename in it.
    drop: tuple[str, ...] = ()
    rename: tuple[str, str] | None = None
    # The model's own reasoning is not sent back to it.
    omit_reasoning: bool = False
    # If set, it applies only to requests with this effort.
    effort: str | None = None
    # False if only this conversation needs it, so that other sessions keep the part.
    lasting: bool = True


def adapt_target(target: Target, adaptations: Sequence[Adaptation]) -> Target:
    for each in adaptations:
        if each.effort in (None, target.effort):
            target = structs.replace(target, **each.target, limits=_lowered(target.limits, each))
    return target


def _lowered(limits: ModelLimits, change: Adaptation) -> ModelLimits:
    if most := change.max_output_tokens:
        most = min(limits.max_output_tokens or most, most)
        limits = structs.replace(limits, max_output_tokens=most, reply_room=min(limits.reply_room, most))
    if change.window and change.window < (limits.window or math.inf):
        note = "The account's rate limit allows no larger request."
        limits = structs.replace(limits, window=change.window, window_note=note)
    return limits


def adapt_body(body: Json, adaptations: Sequence[Adaptation]) -> Json:
    for each in adaptations:
        for path in each.drop:
            body = _without(body, path.split("."))
        if each.rename:
            old, new = each.rename
            body = {new if name == old else name: value for name, value in body.items()}
    return body


def for_refusal(
    clues: str, body: Json, target: Target, *, images: bool, reasoning: bool
) -> Adaptation | None:
    """Finds the change that an error's words call for, among the parts that the request has."""
    # A model's name may have words such as "thinking".
    clues = re.sub(rf"(?<!\w){re.escape(target.model_id)}(?!\w)", "", clues)
    if images and wordings.TEXT_ONLY.search(clues) and not wordings.ONE_PICTURE.search(clues):
        return Adaptation("It gets a note in place of each image", target={"images": False})
    if found := _for_output_limit(clues, body, target):
        return found
    if _ABOUT_FREEFORM.search(clues) and any(
        each["type"] == "custom" for each in body.get("tools", ()) if "type" in each
    ):
        return Adaptation("Its freeform tools are now sent as functions", target={"freeform_tools": False})
    if not wordings.UNSUPPORTED.search(clues):
        return None
    if _RESENT_REASONING.search(clues):
        return Adaptation("Its reasoning is not sent back to it", omit_reasoning=True) if reasoning else None
    if found := _for_effort(clues, target):
        return found
    for paths, pattern in _OPTIONAL_FIELDS.items():
        if re.search(pattern, clues, re.IGNORECASE) and _without(body, paths[0].split(".")) != body:
            if paths[0] in ("thinking", "reasoning") and wordings.ONE_MESSAGE.search(clues):
                return Adaptation(f"This request leaves out {paths[0]}", drop=paths, lasting=False)
            return Adaptation(f"Requests to it now leave out {paths[0]}", drop=paths)
    return None


def for_overflow(clues: str, target: Target) -> Adaptation | None:
    """Lowers an output limit that takes most of the window, which no compaction would make up for."""
    stated = _STATED_WINDOW.search(clues)
    if stated and (target.max_output_tokens or 0) > int(stated[1]) // 2:
        return _output_limit(int(stated[1]) // 4)
    return None


def for_allowance(tokens: int, target: Target) -> Adaptation | None:
    """Fits requests into a minute's allowance: first the output limit, which counts, and then the window."""
    if (target.max_output_tokens or tokens) > tokens // 4 >= _SMALLEST_LIMIT:
        return _output_limit(tokens // 4)
    if target.window is None or target.window > tokens:
        return Adaptation(f"The conversation is now kept under {tokens:,} tokens", window=tokens)
    return None


def _for_output_limit(clues: str, body: Json, target: Target) -> Adaptation | None:
    field = next((name for name in _LIMIT_FIELDS if name in body), None)
    if not field or not _ABOUT_LIMIT.search(clues):
        return None
    # A number that is part of a word, as in a model's name, is no limit.
    numbers = [
        int(each.replace(",", "")) for each in re.findall(r"(?<![\w.-])(\d{1,3}(?:,\d{3})+|\d{3,9})\b", clues)
    ]
    if lower := [number for number in numbers if _SMALLEST_LIMIT <= number < body[field]]:
        # Gemini gives a range whose end is not in it.
        return _output_limit(max(lower) - ("exclusive" in clues))
    if target.provider.api == "anthropic" or field not in clues or not wordings.UNSUPPORTED.search(clues):
        return None
    if field == "max_output_tokens":
        return Adaptation(f"Requests to it now leave out {field}", drop=(field,))
    other = "max_tokens" if field == "max_completion_tokens" else "max_completion_tokens"
    return Adaptation(f"Requests to it now have {other}", rename=(field, other))


def _output_limit(tokens: int) -> Adaptation:
    return Adaptation(f"Its replies are now limited to {tokens:,} tokens", max_output_tokens=tokens)


def _for_effort(clues: str, target: Target) -> Adaptation | None:
    """Picks the nearest effort among those that the error lists."""
    if target.effort not in _EFFORTS or not re.search(r"effort|think", clues, re.IGNORECASE):
        return None
    wanted = _EFFORTS.index(target.effort)
    listed = [level for level in _EFFORTS if level != target.effort and re.search(rf"\b{level}\b", clues)]
    if not listed:
        return None
    # Any reasoning is nearer to what was asked for than none.
    nearest = min(listed, key=lambda level: (level == "none", abs(_EFFORTS.index(level) - wanted)))
    summary = f"It gets the effort {nearest} in place of {target.effort}"
    return Adaptation(summary, target={"effort": nearest}, effort=target.effort)


def _without(value: Any, path: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_without(each, path) for each in value]
    if not isinstance(value, dict) or path[0] not in value:
        return value
    if len(path) > 1:
        return value | {path[0]: _without(value[path[0]], path[1:])}
    return {name: each for name, each in value.items() if name != path[0]}
