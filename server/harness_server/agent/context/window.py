"""Measures how much of the model's context window a conversation uses."""

from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_server.providers.conversation import ModelClient, Prompt
from harness_server.state.history import History, estimate_tokens, message_tokens

MAX_RESERVE = 32_000
_PARTS = {"instructions": "instructions", "result": "tool_output"}


class ContextUsage(Struct, frozen=True):
    """How full the context window is, in the provider's tokens. `scale` converts our estimates to those."""

    window: int | None
    # The size past which the history is compacted; the rest of the window is for the reply.
    limit: int | None
    size: int
    # What no compaction can remove: the system prompt, the tools and the opening block.
    fixed: int
    scale: float

    @classmethod
    def read(cls, history: History, prompt_tokens: int, model: ModelClient | None) -> "ContextUsage":
        size, scale = prompt_tokens + history.tokens, 1.0
        if history.measured:
            counted, estimated_then = history.measured
            # The scale is bounded, because some servers report wrong token counts.
            scale = min(2.0, max(1.0, counted / (prompt_tokens + estimated_then)))
            size = max(size, round(counted + (history.tokens - estimated_then) * scale))
        fixed = round((prompt_tokens + estimate_tokens(history.opening)) * scale)
        if model is None or (window := model.window) is None:
            return cls(None, None, size, fixed, scale)
        reserve = max(min(window // 5, MAX_RESERVE), model.reply_room)
        return cls(window, window - min(reserve, max(0, window - fixed) // 2), size, fixed, scale)

    @property
    def room(self) -> int | None:
        """The estimated tokens that the conversation may take up before it is compacted."""
        return None if self.limit is None else max(0, int((self.limit - self.fixed) / self.scale))

    @property
    def free(self) -> int | None:
        return None if self.limit is None else max(0, int((self.limit - self.size) / self.scale))

    def fits(self, more: int = 0) -> bool:
        return self.limit is None or self.size + more * self.scale <= self.limit

    def overflow_error(self, history: History, prompt: Prompt) -> HarnessError:
        shares = parts(history, prompt, self.size)
        sizes = ", ".join(f"{name.replace('_', ' ')} {tokens:,}" for name, tokens in shares.items())
        window = f"The window is {self.window:,}" if self.window else "The window's size is not known"
        return HarnessError(
            "The conversation does not fit the model's window, and compacting gains no room. "
            f"In tokens: {sizes}. {window}. Use a model with a larger window, or "
            "start a session with a lower `instructions.max_bytes`.",
            kind="context_overflow",
        )


def parts(history: History, prompt: Prompt, total: int) -> dict[str, int]:
    """Estimates how a request's `total` tokens divide among prompt, tools, instructions and messages."""
    found = {"system": estimate_tokens(prompt.system), "tools": estimate_tokens(prompt.tools)}
    opening = estimate_tokens(history.opening) if history.opening else 0
    found |= {"instructions": opening, "messages": 0, "tool_output": 0}
    for entry in history.without_opening():
        found[_PARTS.get(entry.kind, "messages")] += message_tokens(entry.message)
    whole = sum(found.values())
    shares = {name: tokens * total // whole for name, tokens in found.items()}
    shares[max(shares, key=shares.__getitem__)] += total - sum(shares.values())
    return shares
