"""How full a model's window is."""

from msgspec import Struct

from harness_server.providers.conversation import Prompt
from harness_server.state.history import History, estimate_tokens, message_tokens

MAX_RESERVE = 32_000
_PARTS = {"instructions": "instructions", "result": "tool_output"}


class ContextUsage(Struct, frozen=True):
    """`size` is in the server's tokens. `scale` of those make one of our estimates."""

    window: int | None
    # The size past which the history is compacted; the rest of the window is for the reply.
    limit: int | None
    size: int
    # What no compaction can remove: the system prompt, the tools and the opening block.
    fixed: int
    scale: float

    @classmethod
    def read(
        cls, history: History, prompt_tokens: int, window: int | None, output: int | None
    ) -> "ContextUsage":
        size, scale = prompt_tokens + history.tokens, 1.0
        if history.measured:
            counted, estimated_then = history.measured
            # Bounded, because some servers report nonsense.
            scale = min(2.0, max(1.0, counted / (prompt_tokens + estimated_then)))
            size = max(size, round(counted + (history.tokens - estimated_then) * scale))
        fixed = round((prompt_tokens + estimate_tokens(history.opening)) * scale)
        if window is None:
            return cls(None, None, size, fixed, scale)
        reserve = max(min(window // 5, MAX_RESERVE), output or 0)
        return cls(window, window - min(reserve, max(0, window - fixed) // 2), size, fixed, scale)

    @property
    def room(self) -> int | None:
        """What the conversation may take, in our estimates."""
        return None if self.limit is None else max(0, int((self.limit - self.fixed) / self.scale))

    @property
    def free(self) -> int | None:
        return None if self.limit is None else max(0, int((self.limit - self.size) / self.scale))

    def fits(self, more: int = 0) -> bool:
        return self.limit is None or self.size + more * self.scale <= self.limit


def parts(history: History, prompt: Prompt, total: int) -> dict[str, int]:
    """`total`, shared out in proportion to the estimates."""
    found = {"system": estimate_tokens(prompt.system), "tools": estimate_tokens(prompt.tools)}
    found |= {
        "instructions": estimate_tokens(history.opening) if history.opening else 0,
        "messages": 0,
        "tool_output": 0,
    }
    for entry in history.without_opening():
        found[_PARTS.get(entry.kind, "messages")] += message_tokens(entry.message)
    whole = sum(found.values())
    shares = {name: tokens * total // whole for name, tokens in found.items()}
    shares[max(shares, key=shares.__getitem__)] += total - sum(shares.values())
    return shares


def describe(history: History, prompt: Prompt, usage: ContextUsage) -> str:
    sizes = ", ".join(
        f"{name.replace('_', ' ')} {n:,}" for name, n in parts(history, prompt, usage.size).items()
    )
    window = f"The window is {usage.window:,}" if usage.window else "The window's size is not known"
    return f"In tokens: {sizes}. {window}."
