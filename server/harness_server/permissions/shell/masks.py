"""Masks valid bash that tree-sitter rejects, so that a second parse can find where the words end.

Offsets stay the same, and words are read from the original text, so a mask hides nothing from the analysis.
No mask covers a quote or a line's end.
"""

import re

from harness_server.common.regex import lazy_regex

_REJECTED = lazy_regex(
    r"""
    (?P<keep> \$\$ | \$\{\$\} | \\[^ \t] | \[\[\s[^\n]{0,200}?\s\]\] | (?<!\$)\(\([^\n]{0,200}?\)\) )
    | (?P<here_string> <<< )
    | \\[ \t]
    # A `$` that starts no expansion, as in `s/5$/7/`.
    | \$(?![\w@*#?!{(\['"-]|\\\n)
    # Expansions with no command in them, such as `${a:$i:1}` and `$((10#$a))`.
    | \$\{[\w$:#%/+*-]{1,200}\} | \$\(\([\w$#%/+* -]{1,200}\)\)
    | `[\w ./=-]{1,200}`
    # Ordinary words to bash, outside `[[ ]]`.
    | (?<![^\s;&|(])(?:\[|==|=~)(?![^\s;&|)])
    """,
    re.VERBOSE | re.ASCII,
)


def masked(text: str) -> str:
    def mask(found: re.Match[str]) -> str:
        return found["keep"] or ("<  " if found["here_string"] else "." * len(found[0]))

    return _REJECTED.sub(mask, text)
