"""Reads from English wording whether a task asks for a change, and whether a reply claims one."""

import re

from harness_server.common.named_paths import named_paths
from harness_server.common.regex import lazy_regex

_SENTENCE_END = lazy_regex(r"(?<=[.?!])\s+|\n\n")
_ONLY_ASKS = lazy_regex(r"(?i)\W*(what|which|why|how|where|when|who|is|are|does|should|if)\b")
_EXPLAINS = lazy_regex(
    r"(?i)\W*(please |(can|could|would|will) you (please )?)?(explain|describe|show|tell|suggest)\b"
)
# The questions that are orders, unlike "Did you fix it?" and "Would you change anything?".
_REQUESTS = lazy_regex(r"(?i)(^\W*|[,:;] )(please|(can|could|will|would) (you|we))\b(?!.*\banything\?)")
_RUNS = lazy_regex(r"(?i)\W*(please )?(run|commit|push|pull|install|list|review|summari[sz]e|count|check)\b")
_FORBIDS = lazy_regex(
    r"(?i)\b(do not|don.t|without|never) (chang|edit|modif|touch|writ)\w* (any|it\b|the code|files)"
)
_SPARES = lazy_regex(
    r"(?i)\b(?:(?:do not|don.t|must not|without|never) (?:chang|edit|modif|touch|alter)\w*"
    r"|leave(?= \S+ (?:alone|as|unchanged|untouched))) (?:the (?:file|tests? in|test file) )?(\S+)"
)
_BEFORE_ORDER = r"(?i)(?:^\W*|[,:;] |\b(?:and|then|so|please|you) )"
_EDITS = lazy_regex(
    rf"{_BEFORE_ORDER}(fix|change|add|set|make|give(?! me| us)|update|rename|remove|delete|replace|implement"
    r"|bump|correct|edit|insert|append|sort|refactor|rewrite|increase|decrease|enable|disable)\b"
)
_CREATES = lazy_regex(rf"{_BEFORE_ORDER}(write|create|save|put|convert|generate|store)\b")
# A name with a suffix such as .txt, or in capitals such as VERSION, after a word that introduces a file.
_NEW_FILE = r"(?i:\b(?:to|in|into|as|named|called|file|script|write|create)) [`'\"]?{}(?![\w/])"
_FILE_NAME = lazy_regex(r"(.*/)?(\w[\w.-]*\.[a-z][a-z0-9]{0,4}|[A-Z]{4,})")
# Words with a dot that are no files: `self.data`, `req.user`, Node.js.
_NOT_A_FILE = lazy_regex(r"(self|this|cls|req|res|ctx|os|sys|args|props|process|window)\.\w+|[A-Z]\w+\.js")
_DONE = "(updated|changed|added|created|fixed|renamed|removed|replaced|modified|edited|saved|written)"
_CLAIMS = lazy_regex(
    rf"(?i)\b(I|I.ve|I have|(has|have) (now )?been|was|were|is now)( now| successfully)? {_DONE}\b"
    rf"|\bsuccessfully {_DONE}\b|^\W*(done|{_DONE})\b"
)
_MAX_CHARACTERS = 5000


def asks_for_edit(task: str) -> bool:
    return any(map(_EDITS.search, _orders(task)))


def files_to_create(task: str) -> list[str]:
    """Returns the names in the sentences that order something to be written. Some may exist already."""
    return [
        name
        for sentence in filter(_CREATES.search, _orders(task))
        for name in named_paths(sentence)
        if _FILE_NAME.fullmatch(name) and re.search(_NEW_FILE.format(re.escape(name)), sentence)
        if ("." in name and not _NOT_A_FILE.fullmatch(name))
        or re.search(rf"\b(file|named|called) \W?{re.escape(name)}", sentence)
    ]


def files_to_spare(task: str) -> list[str]:
    """Returns the names of the files that the task says not to change."""
    return [name for word in _SPARES.findall(task[:_MAX_CHARACTERS]) for name in named_paths(word)]


def wants_no_change(task: str) -> bool:
    """Whether a task forbids changes, or has nothing but questions and orders to run something."""
    if asks_for_edit(task) or any(map(_CREATES.search, _orders(task))):
        return False
    return all(_is_question(each) or _RUNS.match(each) for each in _sentences(task))


def claims_change(reply: str) -> bool:
    return _CLAIMS.search(reply[:_MAX_CHARACTERS]) is not None


def _orders(task: str) -> list[str]:
    """Returns the task's sentences that may be orders to change something."""
    return [each for each in _sentences(task) if not (_ONLY_ASKS.match(each) or _is_question(each))]


def _is_question(sentence: str) -> bool:
    return bool(_EXPLAINS.match(sentence)) or (sentence.endswith("?") and not _REQUESTS.search(sentence))


def _sentences(task: str) -> list[str]:
    """Returns the task's sentences, or none if it forbids changes."""
    task = task[:_MAX_CHARACTERS].strip()
    return [] if _FORBIDS.search(task) else [" ".join(each.split()) for each in _SENTENCE_END.split(task)]
