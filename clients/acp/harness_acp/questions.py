"""The model's question as text in the conversation, since a permission request has no field to type in."""

from harness import events as ev
from harness.formatting import escape_prose
from harness_acp.markdown import fenced
from harness_acp.message import Message


def describe(request: ev.ApprovalRequested) -> str:
    numbered = _numbered(request)
    rows = [f"{number}. {each}" for number, each in numbered.items()]
    rows = rows or [f"- {each}" for each in request.choices or ()]
    text = fenced(escape_prose("\n".join([request.preview.text, *rows])))
    how = "a number, or your own words" if numbered else "your own words"
    return f"\n\nThe model asks:\n\n{text}\n\nYour next message is the answer: {how}.\n\n"


def answer_in(message: Message, request: ev.ApprovalRequested) -> str:
    words = message.words.strip()
    return _numbered(request).get(words.removesuffix("."), words)


def _numbered(request: ev.ApprovalRequested) -> dict[str, str]:
    """The choices by their numbers. There are none if a choice is itself a number: "2" would be ambiguous."""
    choices = request.choices or ()
    if any(each.isdecimal() for each in choices):
        return {}
    return {str(number): each for number, each in enumerate(choices, 1)}
