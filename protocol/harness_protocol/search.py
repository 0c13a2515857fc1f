"""The parameters and results of `session/search`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from harness_protocol.limits import MAX_SEARCH_QUERY
from harness_protocol.params import Name, PageSize, Params, PathText
from harness_protocol.values import SessionInfo, one_of

# `attention` is an approval, a question, a pause, a failure or unaccepted work in a worktree.
SessionGroup = Literal["attention", "running", "done"]
MatchSource = Literal["user", "model", "tool"]


class SearchSessions(Params, frozen=True):
    """Finds sessions whose title, or one event, has every word of `query`. An empty one finds them all.

    A word also matches the start of a longer one, whatever its case and accents. Quotes keep words together.
    """

    query: Annotated[str, Meta(max_length=MAX_SEARCH_QUERY)] = ""
    folder: PathText | None = None
    status: SessionGroup | None = None
    cursor: Name | None = None
    limit: PageSize = 50


class EventMatch(Struct, frozen=True):
    """An event that has the words. The odd-numbered parts of `excerpt`, counting from 0, are what matched."""

    seq: int
    time: str
    source: Annotated[str, one_of(MatchSource)]
    excerpt: list[str]


class FoundSession(Struct, frozen=True):
    """A session, with up to three of its `match_count` matches: messages before tools, then the latest."""

    session: SessionInfo
    status: Annotated[str, one_of(SessionGroup)]
    # A turn has changed files in its worktree since that was last accepted or discarded.
    unaccepted: bool
    matches: list[EventMatch]
    match_count: int


class FoundSessions(Struct, frozen=True):
    """A page of sessions: those that need attention, then the rest, each most recently active first.

    `folders` are those of all sessions. While `indexing`, some text is yet to be searched: ask again.
    """

    results: list[FoundSession]
    cursor: str | None
    folders: list[str]
    indexing: bool
