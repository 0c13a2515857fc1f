"""A model client that replays recorded replies."""

from collections.abc import Sequence

from harness_protocol.values import Profile, RecordedReply, Usage
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    ImageData,
    Message,
    Prompt,
    ProviderError,
    Reply,
    StreamListener,
)


class ReplayModel:
    """Answers with the first of the recorded `replies`. The session's state drops each one once used."""

    name = "replay/recorded"
    window: int | None = None
    window_note: str | None = None
    reply_room: int = 0

    def __init__(self, replies: Sequence[RecordedReply]) -> None:
        self._replies = replies
        self.profile: Profile = replies[0].profile if replies else "capable"

    async def reply(
        self, prompt: Prompt, history: Sequence[Message], images: ImageData, listener: StreamListener
    ) -> Reply:
        if not self._replies:
            raise ProviderError(
                "The recorded replies have run out. Set a model to go on.", kind="replay_ended"
            )
        recorded = self._replies[0]
        calls = tuple(
            Call(f"replay_{len(self._replies)}_{number}", call.tool, call.arguments, call.fault)
            for number, call in enumerate(recorded.calls)
        )
        return Reply(AssistantMessage(recorded.text, calls), "", Usage(estimated=True), 0.0)
