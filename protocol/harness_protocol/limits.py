"""Sizes and times that both ends of a connection rely on."""

KIB = 1024
MIB = 1024 * KIB

MAX_FRAME_IN = 32 * MIB
MAX_FRAME_BEFORE_INITIALIZE = 64 * KIB
SECONDS_TO_INITIALIZE = 5
MAX_NESTING = 64
MAX_BATCH = 100
# The most JSON values in a frame. Each takes up to thirty times more room in memory than in JSON.
MAX_VALUES = 1_000_000
MAX_USAGE_DAYS = 1000
# The close code of a connection whose device has been revoked.
REVOKED = 4401
# The close code for a page whose origin is not admitted.
NOT_ADMITTED = 4403

# The default receive limit of most WebSocket libraries.
MAX_FRAME_OUT = MIB
# The largest result or event. The rest of the frame is room for its envelope.
MAX_PAYLOAD = 900 * KIB
MAX_BLOB_PART = 512 * KIB

# The most images, and the most files, attached to one message.
MAX_ATTACHED = 20
# In characters: all that one message has from an editor, and the text on each side of a selection.
MAX_SELECTED = 100_000
MAX_AROUND_SELECTION = 20_000

MAX_SCHEMA_BYTES = 64 * KIB

# In characters: a client's answer to a call, a person's to an approval, a session's own instructions, and
# the text of one `session/redact`.
MAX_TOOL_OUTPUT = 1_000_000
MAX_ADDED_FOLDERS = 20
MAX_ANSWER = 10_000
MAX_INSTRUCTIONS = 32_768
MAX_REDACTED = 100_000
# In characters: the user's version of one file of a proposed edit.
MAX_EDITED = 1_000_000

MAX_NOTE_BYTES = 8000
MAX_NOTES = 200
MAX_SEARCH_QUERY = 500
# The files that one commit may name, and the characters of its message.
MAX_COMMIT_FILES = 2000
MAX_COMMIT_MESSAGE = 20_000
