"""Turns a finished model stream into a `Reply`, with validated tool calls, token usage and warnings."""

import secrets

import msgspec

from harness_protocol.values import Usage
from harness_server.common.text import clip
from harness_server.providers.arguments import read_arguments
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    NativeBlocks,
    Prompt,
    Reply,
    Shortfall,
)
from harness_server.providers.lenient_json import json_text
from harness_server.providers.pricing import ModelPricing
from harness_server.providers.transcript import Transcript
from harness_server.providers.wire_format import DraftCall, Reader, Target

BYTES_PER_TOKEN = 4
TOKENS_PER_PICTURE = 1500
MAX_NAME = 200
# A reported prompt size below this is a placeholder, and no sign of truncation.
SMALLEST_WINDOW = 500

_CUT_CALL = (
    "The reply reached its length limit during this call, so it was not run. "
    "Call again with less at a time, for example by writing a long file in parts."
)


def build_reply(
    reader: Reader, target: Target, pricing: ModelPricing, prompt: Prompt, transcript: Transcript
) -> Reply:
    if reader.stop == "done" and reader.usage.output_tokens == target.max_output_tokens:
        # In the Responses format, llama.cpp reports a truncated reply as completed.
        reader.stop = "length"
    message = _message(reader, target)
    read = (len(msgspec.json.encode(prompt)) + transcript.text_bytes) // BYTES_PER_TOKEN
    usage = _usage(reader, read + transcript.pictures * TOKENS_PER_PICTURE)
    shortfall = _shortfall(reader, message, target)
    warnings = []
    if shortfall and message.calls:
        # The cut call's result tells the model, so the turn goes on as after any call.
        warnings, shortfall = [f"{shortfall.cause} {shortfall.advice}"], None
    if not transcript.warned_of_truncation and _prompt_was_truncated(read, usage.input_tokens, target):
        transcript.warned_of_truncation = True
        warnings.append(
            f"About {read:,} tokens were sent but {target.provider.name} read {usage.input_tokens:,}, so it "
            "seems to have cut the prompt. Give the server a larger window (OLLAMA_CONTEXT_LENGTH for "
            f"Ollama), or set context_window under {target.provider.section} to the one that it has."
        )
    tier = target.limits.price_tier
    if tier and usage.input_tokens > tier and not transcript.warned_of_price:
        transcript.warned_of_price = True
        warnings.append(
            f"The conversation has passed {tier:,} tokens, above which {target.model_id} costs more. "
            f"Compact it, or keep context_window under {target.provider.section} at or below that."
        )
    return Reply(
        message,
        "".join(reader.thinking),
        usage,
        pricing.cost(usage, reader.cost),
        more=reader.stop == "more",
        warnings=tuple(warnings),
        shortfall=shortfall,
    )


def _message(reader: Reader, target: Target) -> AssistantMessage:
    text = "".join(reader.text)
    if reader.stop == "malformed":
        return AssistantMessage("")
    if reader.stop == "refusal":
        return AssistantMessage(text)
    calls = [_call(draft) for draft in reader.calls]
    if calls and reader.stop in ("length", "window"):
        # The last call is rejected even if it parses: some servers close a truncated call's brackets.
        calls[-1] = Call(calls[-1].wire_id, calls[-1].tool, {}, _CUT_CALL)
    blocks = reader.native()
    native = NativeBlocks(target.origin, json_text(blocks)) if blocks else None
    return AssistantMessage(text, tuple(calls), native)


def _call(draft: DraftCall) -> Call:
    arguments, fault = read_arguments("".join(draft.fragments))
    tool = draft.tool.strip()[:MAX_NAME]
    if not tool:
        tool, fault = "unnamed", "The call names no tool. Call again with the name of one."
    return Call(draft.wire_id[:MAX_NAME] or secrets.token_hex(5)[:9], tool, arguments, fault)


def _usage(reader: Reader, estimate: int) -> Usage:
    reported = reader.usage
    # Some servers count cached tokens separately, which would otherwise make the cost negative.
    sent = max(reported.input_tokens, reported.cache_read_tokens + reported.cache_write_tokens)
    silent = not sent and not reported.output_tokens
    return Usage(
        sent or estimate,
        -(-reader.size // BYTES_PER_TOKEN) if silent else reported.output_tokens,
        reported.cache_read_tokens,
        reported.cache_write_tokens,
        estimated=not sent,
    )


def _prompt_was_truncated(sent: int, reported: int, target: Target) -> bool:
    """Whether a self-hosted server read so many fewer tokens than were sent that it cut the prompt."""
    if not target.provider.self_hosted or reported < SMALLEST_WINDOW:
        return False
    overfull = target.window is not None and reported <= target.window < sent
    return reported < sent * (0.75 if overfull else 0.4)


def _shortfall(reader: Reader, message: AssistantMessage, target: Target) -> Shortfall | None:
    telling = reader.explanation not in ("", "stop", "end_turn", "refusal")
    reason = f" ({clip(' '.join(reader.explanation.split()), 400)})" if telling else ""
    silent = not message.text.strip() and not message.calls
    again = "Send a message to go on, or choose another model."
    match reader.stop:
        case "length":
            when = " before it said anything" if silent else ""
            also = ", or lower the effort" if silent else ""
            return Shortfall(
                "cut",
                f"The model reached its output limit{when}.",
                f"To allow longer replies, raise max_output_tokens under {target.provider.section}{also}.",
            )
        case "window":
            cause = "The reply was cut because the context window is full."
            return Shortfall("window", cause, "Compact the conversation.")
        case "refusal":
            advice = "Reword the request or choose another model."
            return Shortfall("refusal", f"The model declined to answer{reason}.", advice)
        case "malformed":
            return Shortfall("malformed", f"The server could not read the model's tool call{reason}.", again)
        case "done" if silent:
            return Shortfall("empty", f"The model's reply was empty{reason}.", again)
    return None
