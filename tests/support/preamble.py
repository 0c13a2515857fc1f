"""Finds the user's own words in a message that the model was sent."""

import re

# How the notices begin that the daemon puts before the user's words: the environment, and named files.
_OPENINGS = (
    "Today is ",
    "This has changed.",
    "Commands run in a sandbox",
    "Commands no longer run",
    "If you change files",
    "There are no checks now",
    "The message below names these files",
)
_PREAMBLE = re.compile(
    rf"<harness>(?:{'|'.join(map(re.escape, _OPENINGS))}).*?</harness>"
    r"(?:\n<output>\n.*?\n</output>)?(?:\n\n<file path=.*?\n</file>)*\n\n",
    re.DOTALL,
)


def own_words(content):
    """A message's text or blocks without the preamble. Opening instructions stay."""
    if isinstance(content, str):
        return _PREAMBLE.sub("", content)
    return [block | {"text": own_words(block["text"])} if "text" in block else block for block in content]
