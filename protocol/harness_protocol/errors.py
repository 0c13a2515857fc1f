"""The error classes that the daemon raises, and that the Python API raises again in the client."""

from typing import Any, ClassVar


class HarnessError(Exception):
    """The base of all errors. `kind` is a stable string for programs; the message says what to do.

    `cli_advice` ends the message with a way out that suits a terminal. It is in the error's data too, so that
    a client with a button for the purpose can leave it out.
    """

    code: ClassVar[int] = -32603
    kind: str = "internal"

    def __init__(self, message: str, *, kind: str | None = None, cli_advice: str = "", **data: Any) -> None:
        if cli_advice:
            message, data["cli_advice"] = f"{message} {cli_advice}", cli_advice
        super().__init__(message)
        self.message = message
        self.kind = kind or self.kind
        self.data = data


class ParseError(HarnessError):
    code = -32700
    kind = "parse_error"


class InvalidRequest(HarnessError):
    code = -32600
    kind = "invalid_request"


class MethodNotFound(HarnessError):
    code = -32601
    kind = "method_not_found"


class InvalidParams(HarnessError):
    code = -32602
    kind = "invalid_params"


class Overloaded(HarnessError):
    code = -32001
    kind = "overloaded"


class Unauthorized(HarnessError):
    code = -32002
    kind = "unauthorized"


class Forbidden(HarnessError):
    code = -32003
    kind = "forbidden"


class NotFound(HarnessError):
    code = -32004
    kind = "not_found"


class Conflict(HarnessError):
    code = -32005
    kind = "conflict"


def error_from_wire(error: dict[str, Any]) -> HarnessError:
    by_code = {cls.code: cls for cls in HarnessError.__subclasses__() if cls.code != HarnessError.code}
    data = dict(error.get("data") or {})
    rebuilt = by_code.get(error["code"], HarnessError)(error["message"], kind=data.pop("kind", None))
    rebuilt.data = data
    return rebuilt
