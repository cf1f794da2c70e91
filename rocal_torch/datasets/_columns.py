"""Finds the path and the label in a line of a list, with the help of its header."""

import csv
import re
from dataclasses import dataclass

from ._listing import EXTENSIONS

_SEPARATORS = "\t;|,"
_ENDING = "|".join(re.escape(ending.decode()) for ending in EXTENSIONS)
# A path runs to its ending, so it may hold spaces and commas. What follows is the separator.
PATH_END = re.compile(rf"""({_ENDING})["']?(?: *([{_SEPARATORS}])|\s+|$)""", re.IGNORECASE)
# Nearly every line of a long list, which this makes several times as fast.
_PLAIN_ROW = re.compile(rf"([-\w./]+(?:{_ENDING}))[ {_SEPARATORS}](\w+)\n", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+.,0-9]+(?:[eE][-+][0-9]+)?")
_PATH_TITLE = re.compile(r"(?!.*mask).*(path|file|image|img|name|photo|picture).*", re.IGNORECASE)
# In the order of preference.
_LABEL_TITLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        "label",
        "labels|class|target|category",
        "(label|class|target|category).?(id|idx|index)",
        ".*(label|class(?!i)|target|category).*",
    )
]
_NEVER_A_LABEL = re.compile(r"(image.?)?(width|height|size)|split|fold|mask", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"(.*[ _])?(id|idx|index|no|nr|#|)|unnamed.*", re.IGNORECASE)
_ADD_A_HEADER = "Quote the label, or add a header that calls its column 'label'"


class Doubt(Exception):
    pass


@dataclass(frozen=True)
class Columns:
    path: int = 0
    label: int | None = 1
    separator: str | None = None  # of the header; None stands for white space
    count: int = 0  # of the columns, where a header makes it certain

    @staticmethod
    def of(preamble: list[str], first_row: str) -> "Columns":
        """Among titles, comments and rules, the header is the last line that fits the row."""
        comments = [line.lstrip("# ") for line in preamble if line.startswith("#")]
        # np.savetxt writes its header as a comment, but any other line wins over one.
        for header in reversed(comments + [line for line in preamble if not line.startswith("#")]):
            if columns := Columns._named_in(header, first_row):
                return columns
        after = Columns()._cells_of(first_row)[1:]
        if len(after) > 2 and set(after) <= {"0", "1", "-1"}:
            raise Doubt("these look like several labels. Give each image one")
        return Columns()

    @staticmethod
    def _named_in(header: str, row: str) -> "Columns | None":
        separator = next((mark for mark in _SEPARATORS if mark in header and mark in row), None)
        titles, cells = _cells(header, separator), _cells(row, separator)
        while titles and not titles[-1]:
            titles.pop()
        images = [i for i, cell in enumerate(cells[: len(titles)]) if PATH_END.search(cell)]
        named = [i for i in images if _PATH_TITLE.fullmatch(titles[i])]
        if len(titles) < 2 or not any(map(str.isalpha, header)):
            return None
        if named:
            path = named[0]
        elif _PATH_TITLE.fullmatch(titles[0]) or (
            images == [0] and _ROW_NUMBER.fullmatch(titles[0])
        ):
            path = 0  # the row's path may hold the separator
        elif separator and images:
            path = images[0]
        else:
            return None
        if separator:
            return Columns(path, _label_column(titles, path), separator, len(titles))
        # Words may as well be prose, so they must name a label that the row has.
        try:
            label = _label_column(titles, path)
        except Doubt:
            return None
        columns = Columns(path, label, None, len(titles))
        if label is None or (path, label) == (0, 1) or (path and len(cells) != len(titles)):
            return None
        return columns if label < len(columns._cells_of(row)) else None

    def split(self, line: str) -> tuple[str, str]:
        """The path, and the label or else an empty string."""
        if (self.path, self.label) == (0, 1) and (plain := _PLAIN_ROW.fullmatch(line)):
            return plain[1], plain[2]
        cells = self._cells_of(line)
        if self.label is None or (self.count <= 2 and len(cells) == 1):
            return cells[self.path], ""
        if self.label >= len(cells):
            raise Doubt(f"the header has the label in column {self.label + 1}, which is missing")
        label = cells[self.label]
        unnamed = [cell for cell in cells[self.count or 2 :] if cell]
        if unnamed and not label:
            raise Doubt("the label's column is empty")
        shifts = self.count > 2 and self.label > 1
        cuts_a_name = not _NUMERIC.fullmatch(label) and not all(map(_NUMERIC.fullmatch, unnamed))
        if unnamed and (shifts or cuts_a_name):
            raise Doubt(f"there are more columns than expected. {_ADD_A_HEADER}")
        if label.lower().encode(errors="replace").endswith(EXTENSIONS):
            raise Doubt("a second image stands where the label belongs")
        return cells[self.path], label

    def _cells_of(self, line: str) -> list[str]:
        if self.path:
            cells = _cells(line, self.separator)
            name = "".join(cells[self.path :][:1])
            if not name.lower().encode(errors="replace").endswith(EXTENSIONS):
                raise Doubt(f"column {self.path + 1} holds no image's path. Quote it if need be")
            return cells
        if not (end := PATH_END.search(line)):
            raise Doubt("there is no path with an image's ending, such as .jpg")
        name, rest = line[: end.end(1)].strip(), line[end.end() :]
        name = name[1:].replace('""', '"') if name[0] in "\"'" else name
        after = _cells(rest.lstrip() if self.count <= 2 else rest, end[2])  # tabs may align
        if end[2] or self.count or len(after) < 2 or _NUMERIC.fullmatch(after[0]):
            return [name, *(after or [""] * bool(end[2]))]
        if any(map(_NUMERIC.fullmatch, after)):
            raise Doubt("the label could be one word or several. Quote it, or use commas")
        return [name, " ".join(after)]


def _label_column(titles: list[str], path: int) -> int | None:
    others = [i for i, title in enumerate(titles) if i != path]
    named = ([i for i in others if title.fullmatch(titles[i])] for title in _LABEL_TITLES)
    if not (found := next(filter(None, named), None)):
        found = [i for i in others if not _NEVER_A_LABEL.fullmatch(titles[i])]
        found = [i for i in found if i > path or not _ROW_NUMBER.fullmatch(titles[i])]
        if not found:
            return None
        found = found if min(found) > path else []
    if len(found) != 1:
        raise Doubt(f"one of the columns {titles} must be called 'label'. Rename the right one")
    return found[0]


def _cells(text: str, separator: str | None) -> list[str]:
    text = text.strip("\r\n") if separator else " ".join(text.split())
    cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=separator != "\t"))
    return [re.sub("^'(.*)'$", r"\1", cell.strip()) for cell in cells]
