"""Text files with an image's path and its label on each line."""

import csv
import os
import re
from collections.abc import Iterator

from ..values.errors import ArgumentError
from ._listing import EXTENSIONS, absolute

_LONGEST_LINE = 1 << 16
_ENDING = "|".join(re.escape(ending.decode()) for ending in EXTENSIONS)
# A path runs to its ending, so it may hold spaces and commas. What follows is the separator.
_PATH_END = re.compile(rf"""({_ENDING})["']?(?: *([,;|\t])|\s+|$)""", re.IGNORECASE)
_LABEL = re.compile(r"""["']?([+-]?[0-9]{1,9})(?:\.00?)?["']?""")
_LABEL_TITLE = re.compile(r"label|class|target|category", re.IGNORECASE)
_EMPTY = re.compile(r"""[\s,;|"'\x1a]*(?:#|$)""")


def read_label_list(path: str | os.PathLike[str]) -> Iterator[tuple[bytes, int]]:
    """Each line's path and label. A title and a header may come first; more columns may follow."""
    header, found = "", False
    for number, line in _lines(path):
        if _EMPTY.match(line):
            continue
        end = _PATH_END.search(line)
        if not (end or found):
            header = line
            continue
        if not end or not (label := _label(line, end)):
            raise ArgumentError(
                f"{path}, line {number}: expected an image's path and then a whole number as its "
                f"label, such as 'cats/1.jpg 3', but found {line.strip()!r:.100}. Mend the line."
            )
        if not found and end[2]:
            _check_header(path, header.split(end[2]))
        found, name = True, line[: end.end(1)].strip().lstrip("\"'").replace("\\", "/")
        yield name.encode(errors="surrogateescape"), int(label[1])
    if not found:
        raise ArgumentError(f"{path} has no line with an image's path and a label: 'cats/1.jpg 3'.")


def _label(line: str, end: re.Match[str]) -> re.Match[str] | None:
    rest = line[end.end() :].strip()
    columns = next(csv.reader([rest], delimiter=end[2])) if end[2] else rest.split()
    return _LABEL.fullmatch(columns[0].strip()) if columns else None


def _check_header(path: str | os.PathLike[str], titles: list[str]) -> None:
    later = [title.strip() for title in titles[2:] if _LABEL_TITLE.search(title)]
    if later and not _LABEL_TITLE.search(titles[1]):
        raise ArgumentError(
            f"{path}: labels must be in the second column, but its title is {titles[1]!r:.50}. "
            f"Move the column {later[0]!r:.50} there."
        )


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
