"""Text files with an image's path and its label on each line."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..values.errors import ArgumentError
from ._listing import EXTENSIONS, Path, absolute

_LONGEST_LINE = 1 << 16
_SEPARATORS = "\t;|,"
_ENDING = "|".join(re.escape(ending.decode()) for ending in EXTENSIONS)
# A path runs to its ending, so it may hold spaces and commas. What follows is the separator.
_PATH_END = re.compile(rf"""({_ENDING})["']?(?: *([{_SEPARATORS}])|\s+|$)""", re.IGNORECASE)
_NUMBER = re.compile(r"([+-]?[0-9]{1,9})(?:\.00?)?")
_DIGITS = re.compile(r"[-+.,0-9]+")
_LABEL_TITLE = re.compile(r"label|class(?!i)|target|category", re.IGNORECASE)
_PATH_TITLE = re.compile(r"path|file|image|img|name|photo|picture", re.IGNORECASE)
_EMPTY = re.compile(r"""[\s,;|"'\x1a]*(?:#|$)""")
# No title starts with a word that has a folder or an ending, and has just a label after it.
_OTHER_FILE = re.compile(r"""\s*\S*(?:[/\\]\w+|\.[a-z]\w{1,4})["']?[\s,;|]+[^\s,;|]+\s*$""", re.I)


class Row(NamedTuple):
    line: int
    path: bytes
    label: str  # empty if there is none


def label_number(label: str) -> int | None:
    number = _NUMBER.fullmatch(label)
    return int(number[1]) if number else None


def read_label_list(path: Path) -> Iterator[tuple[bytes, int]]:
    """For lists whose labels must be numbers."""
    for line, name, label in read_rows(path):
        if (number := label_number(label)) is None:
            raise ArgumentError(
                f"{path}, line {line}: expected a whole number as the label, as in "
                f"'cats/1.jpg 3', but found {label!r:.100}. Mend the line."
            )
        yield name, number


def read_rows(path: Path) -> Iterator[Row]:
    """A title and a header may come first. The header can name the columns among others."""
    header, columns = "", None
    for number, line in _lines(path):
        if _EMPTY.match(line):
            # np.savetxt writes its header as a comment.
            header = line.lstrip("# ") if not columns and _LABEL_TITLE.search(line) else header
            continue
        if not (columns or _PATH_END.search(line) or _OTHER_FILE.match(line)):
            header = line
            continue
        try:
            columns = columns or _Columns.of(header, line)
            name, label = columns.split(line)
        except _Doubt as doubt:
            raise ArgumentError(
                f"{path}, line {number}: {doubt}, in {line.strip()!r:.100}. "
                "Lines look like 'cats/1.jpg 3' or 'cats/1.jpg,tabby cat'."
            ) from None
        yield Row(number, name.replace("\\", "/").encode(errors="surrogateescape"), label)
    if not columns:
        raise ArgumentError(
            f"{path} has no line with an image's path and a label, such as 'cats/1.jpg 3'. "
            "Paths must have their endings."
        )


class _Doubt(Exception):
    pass


@dataclass(frozen=True)
class _Columns:
    path: int = 0
    label: int = 1
    separator: str | None = None  # of the header; None stands for white space
    count: int = 0  # of the columns, where a header makes it certain

    @staticmethod
    def of(header: str, first_line: str) -> "_Columns":
        separator = next((mark for mark in _SEPARATORS if mark in header), None)
        titles, cells = _cells(header, separator), _cells(first_line, separator)
        while titles and not titles[-1]:
            titles.pop()
        paths = [i for i, cell in enumerate(cells) if _PATH_END.search(cell)]
        # Prose above the table is no header.
        if not paths or paths[0] >= len(titles) or len(titles) < 2 or len(cells) < len(titles):
            return _Columns()
        if not separator and (len(cells) > len(titles) or not _PATH_TITLE.search(titles[paths[0]])):
            return _Columns()
        path = paths[0]
        if not _PATH_TITLE.search(titles[path]) and _PATH_TITLE.search(titles[0]):
            path = 0  # the first path holds the separator
        others = [i for i in range(len(titles)) if i != path]
        if len(others) == 1:
            return _Columns(path, others[0], separator, 2 if separator else 0)
        named = (
            [i for i in others if titles[i].lower() == "label"]
            or [i for i in others if _LABEL_TITLE.fullmatch(titles[i])]
            or [i for i in others if _LABEL_TITLE.search(titles[i])]
            or [i for i in others if i > path]
        )
        if len(named) != 1:
            raise _Doubt(
                f"one of the columns {titles} must be called 'label'. Rename the right one"
            )
        return _Columns(path, named[0], separator, len(titles))

    def split(self, line: str) -> tuple[str, str]:
        before: list[str] = []
        if self.path:
            cells = _cells(line, self.separator)
            before, name, after = (
                cells[: self.path],
                "".join(cells[self.path :][:1]),
                cells[self.path + 1 :],
            )
            if not (end := _PATH_END.search(name)) or end.end() < len(name):
                raise _Doubt(f"column {self.path + 1} holds no image's path. Quote it if need be")
        elif end := _PATH_END.search(line):
            name, after = _unquoted(line[: end.end(1)]), self._after(line[end.end() :], end[2])
        else:
            raise _Doubt("there is no path with an image's ending, such as .jpg")
        cells = [*before, name, *after]
        if self.count and any(cells[self.count :]):
            raise _Doubt("there are more columns than in the header. Quote the label")
        label = "".join(cells[self.label :][:1])
        if not label and any(after) and not self.count:
            raise _Doubt("the label's column is empty")
        if label.lower().encode(errors="replace").endswith(EXTENSIONS):
            raise _Doubt("a second image stands where the label belongs")
        return name, label

    def _after(self, rest: str, separator: str | None) -> list[str]:
        cells = _cells(rest.lstrip() if self.count <= 2 else rest, separator)  # tabs may align
        if separator or self.count or len(cells) < 2 or _DIGITS.fullmatch(cells[0]):
            return cells
        if any(map(_DIGITS.fullmatch, cells)):
            raise _Doubt("the label could be one word or several. Quote it, or use commas")
        return [" ".join(cells)]


def _cells(text: str, separator: str | None) -> list[str]:
    text = text.strip("\r\n") if separator else " ".join(text.split())
    cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=separator != "\t"))
    return [re.sub("^'(.*)'$", r"\1", cell.strip()) for cell in cells]


def _unquoted(start: str) -> str:
    """Of a path that has lost its closing quote."""
    start = start.strip()
    return start[1:].replace('""', '"') if start[0] in "\"'" else start


def _lines(path: Path) -> Iterator[tuple[int, str]]:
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
