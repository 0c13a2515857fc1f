"""A program that stands in for ripgrep, for patterns with look-around or backreferences, which it refuses.

It takes the options that `grep.py` gives ripgrep, prints the same, and imports only Python's own modules.
"""

import codecs
import os
import re
import sys
import warnings
from collections.abc import Iterator


def _matching_lines(name: str, regexes: list[re.Pattern[str]]) -> Iterator[int]:
    with open(name, "rb") as start:
        is_wide = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with open(name, encoding="utf-16" if is_wide else "utf-8-sig", errors="replace", newline="\n") as file:
        for number, line in enumerate(file, 1):
            text = line.removesuffix("\n").removesuffix("\r")
            for regex in regexes:
                if regex.search(text):
                    yield number
                    break


def main(arguments: list[str]) -> int:
    first = arguments.index("-e")
    options, patterns, names = arguments[:first], [], arguments[first:]
    while names[0] == "-e":
        patterns.append(re.escape(names[1]) if "-F" in options else names[1])
        del names[:2]
    # Python only warns of syntax that it reads otherwise than ripgrep, such as [[:alpha:]].
    warnings.simplefilter("error")
    try:
        regexes = [re.compile(each, re.IGNORECASE if "-i" in options else 0) for each in patterns]
    except (re.error, Warning, OverflowError, RecursionError) as error:
        print(error, file=sys.stderr)
        return 2
    status, write = 0, sys.stdout.buffer.write
    for name in names[1:]:
        numbers, start = _matching_lines(name, regexes), os.fsencode(name) + b"\0"
        try:
            if "-l" in options:
                write(start if any(numbers) else b"")
            elif "-c" in options:
                write(b"%s%d\n" % (start, count) if (count := sum(1 for _ in numbers)) else b"")
            else:
                for number in numbers:
                    write(b"%s%d:\n" % (start, number))
        except OSError:
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
