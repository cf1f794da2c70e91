"""Text files with an image's path and its label on each line."""

import os
import re
from collections.abc import Iterator

from ..values.errors import ArgumentError
from ._listing import EXTENSIONS, absolute

_LONGEST_LINE = 1 << 16
_ENDING = "|".join(re.escape(ending.decode()) for ending in EXTENSIONS)
# The path runs to its ending, so it may hold spaces and commas. Further columns are ignored.
_PATH = re.compile(rf"""(?:{_ENDING})(?=["']?(?:[\s,;|]|$))""", re.IGNORECASE)
_LABEL = re.compile(r"""["']?\s*[\s,;|]\s*["']?\s*([+-]?\d{1,9})(?:\.0*)?\s*["']?(?:[\s,;|]|$)""")
_EMPTY = re.compile(r"""[\s,;|"'\x1a]*(?:#|$)""")


def read_label_list(path: str | os.PathLike[str]) -> Iterator[tuple[bytes, int]]:
    """Each line's path and label. A title and a header may come before the first."""
    found = False
    for number, line in _lines(path):
        if _EMPTY.match(line):
            continue
        rows = ((ending, _LABEL.match(line, ending.end())) for ending in _PATH.finditer(line))
        ending, label = next((row for row in rows if row[1]), (_PATH.search(line), None))
        if ending and label:
            found, name = True, line[: ending.end()].strip().lstrip("\"'")
            yield os.fsencode(name.replace("\\", "/")), int(label[1])
        elif ending or found:
            raise ArgumentError(
                f"{path}, line {number}: expected an image's path and then a whole number as its "
                f"label, such as 'cats/1.jpg 3', but found {line.strip()!r:.100}. Mend the line."
            )
    if not found:
        raise ArgumentError(f"{path} has no line with an image's path and a label: 'cats/1.jpg 3'.")


def _lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    try:
        with open(absolute(path), encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if "\0" in line or len(line) == _LONGEST_LINE:
                    raise ArgumentError(
                        f"{path}, line {number}: this is no UTF-8 text with lines of under "
                        f"{_LONGEST_LINE} characters. Save the list as UTF-8, a file on each line."
                    )
                yield number, line
    except OSError as error:
        raise ArgumentError(f"{path} cannot be read: {error.strerror}.") from error
