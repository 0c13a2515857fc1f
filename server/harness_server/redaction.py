"""Takes secrets out of tool output."""

from collections.abc import Mapping, Sequence


class Redactor:
    def __init__(
        self,
        env: Mapping[str, str],
        values: Sequence[str] = (),
        variables: Sequence[str] = (),
        patterns: Sequence[str] = (),
    ) -> None:
        self._values = values

    def redact(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "[REDACTED]")
        return text
