"""Finds the path and the label in a line of a list, with the help of its header."""

import csv
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ._list_times import Doubt, TimeColumns, is_time, names_a_time
from ._listing import EXTENSIONS, Endings

_SEPARATORS = "\t;|,"
_NUMERIC = re.compile(r"[-+.,0-9]+(?:[eE][-+][0-9]+)?")
_PATH_TITLE = re.compile(r"(?!.*mask).*(path|file|image|img|name|photo|picture).*", re.IGNORECASE)
_MEDIA_TITLE = re.compile("video|clip|audio|sound|wav", re.IGNORECASE)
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
# As in "End (s)". Trying each of many spaces as the first would take their number squared.
_BEFORE_A_UNIT = re.compile(r"(?<! ) +(?=[(\[])")
_ADD_A_HEADER = "Quote the label, or add a header that calls its column 'label'"


@dataclass(frozen=True)
class Listed:
    """The kind of file that a list names."""

    endings: Endings
    noun: str
    example: str
    unit: str | None = None  # by default, of starts and ends; None if there are none

    @cached_property
    def path_end(self) -> re.Pattern[str]:
        """A path runs to its ending, so it may hold spaces and commas. The separator follows."""
        return re.compile(rf"""({self._ending})["']?(?: *([{_SEPARATORS}])|\s+|$)""", re.IGNORECASE)

    @cached_property
    def plain_row(self) -> re.Pattern[str]:
        """Nearly every line of a long list, which this makes several times as fast."""
        return re.compile(rf"([-\w./]+(?:{self._ending}))[ {_SEPARATORS}](\w+)\n", re.IGNORECASE)

    def is_path_title(self, title: str) -> bool:
        return bool(_PATH_TITLE.fullmatch(title) or (self.unit and _MEDIA_TITLE.fullmatch(title)))

    def is_path(self, cell: str) -> bool:
        return cell.lower().encode(errors="replace").endswith(self.endings)

    @property
    def _ending(self) -> str:
        return "|".join(re.escape(ending.decode()) for ending in self.endings)


IMAGES = Listed(EXTENSIONS, "image", "cats/1.jpg")
_NO_TIMES, _TIMES_AFTER_THE_LABEL = TimeColumns(), TimeColumns(start=2, end=3)


class Line(NamedTuple):
    path: str
    label: str  # empty if there is none
    span: tuple[float, float] = (0, math.nan)  # the end is NaN if the list has no column for it
    unit: str | None = None  # if the list says, or DECIMAL


@dataclass(frozen=True)
class Columns:
    listed: Listed
    times: TimeColumns
    path: int = 0
    label: int | None = 1
    separator: str | None = None  # of the header; None stands for white space
    count: int = 0  # of the columns, where a header makes it certain

    @staticmethod
    def of(listed: Listed, preamble: list[str], first_row: str) -> "Columns":
        """Among titles, comments and rules, the header is the last line that fits the row."""
        comments = [line.lstrip("# ") for line in preamble if line.startswith("#")]
        # np.savetxt writes its header as a comment, but any other line wins over one.
        for header in reversed(comments + [line for line in preamble if not line.startswith("#")]):
            if columns := Columns._named_in(listed, header, first_row):
                return columns
        usual = Columns(listed, _TIMES_AFTER_THE_LABEL if listed.unit else _NO_TIMES)
        after = usual._cells_of(first_row)[1:]
        if len(after) > (3 if listed.unit else 2) and set(after) <= {"0", "1", "-1"}:
            raise Doubt(f"these look like several labels. Give each {listed.noun} one")
        return usual

    @staticmethod
    def _named_in(listed: Listed, header: str, row: str) -> "Columns | None":
        separator = next((mark for mark in _SEPARATORS if mark in header and mark in row), None)
        header = _BEFORE_A_UNIT.sub("", header) if listed.unit else header
        titles, cells = _cells(header, separator), _cells(row, separator)
        while titles and not titles[-1]:
            titles.pop()
        images = [i for i, cell in enumerate(cells[: len(titles)]) if listed.path_end.search(cell)]
        named = [i for i in images if listed.is_path_title(titles[i])]
        if len(titles) < 2 or not any(map(str.isalpha, header)):
            return None
        if named:
            path = named[0]
        elif (
            _PATH_TITLE.fullmatch(titles[0]) or (listed.is_path_title(titles[0]) and not images)
        ) or (images == [0] and _ROW_NUMBER.fullmatch(titles[0])):
            path = 0  # the row's path may hold the separator
        elif separator and images:
            path = images[0]
        else:
            return None
        if separator:
            return Columns._titled(listed, titles, path, separator)
        # Words may as well be prose, so they must name a label that the row has.
        try:
            columns = Columns._titled(listed, titles, path, None)
        except Doubt:
            if listed.unit and len(titles) <= len(cells) and names_a_time(titles):
                raise
            return None
        if columns.times.columns and len(titles) <= max(len(cells), 4):
            return columns
        label = columns.label
        if label is None or (path, label) == (0, 1) or (path and len(cells) != len(titles)):
            return None
        return columns if label < len(columns._cells_of(row)) else None

    @staticmethod
    def _titled(listed: Listed, titles: list[str], path: int, separator: str | None) -> "Columns":
        times = TimeColumns.named_in(titles) if listed.unit else _NO_TIMES
        label = _label_column(titles, path, times.columns)
        others = [title for i, title in enumerate(titles) if i not in {path, *times.columns}]
        times.check_whole([title for title in others if not _is_known(title)])
        return Columns(listed, times, path, label, separator, len(titles))

    def split(self, line: str) -> Line:
        if (self.path, self.label) == (0, 1) and (plain := self.listed.plain_row.fullmatch(line)):
            return Line(plain[1], plain[2])
        cells = self._cells_of(line)
        if not self.times.columns:
            return Line(cells[self.path], self._label_in(cells))
        if not self.count and any(cells[4:]):
            raise Doubt(f"there are more columns than expected. {_ADD_A_HEADER}")
        label = self._label_in(cells if self.count else cells[:2])
        start, end = self.times.span(cells)
        end = end if self.count or any(cells[3:]) else math.nan
        return Line(cells[self.path], label, (start, end), self.times.unit_in(cells))

    def _label_in(self, cells: list[str]) -> str:
        if self.label is None or (self.count <= 2 and len(cells) == 1):
            return ""
        if self.label >= len(cells):
            raise Doubt(f"the header has the label in column {self.label + 1}, which is missing")
        label = cells[self.label]
        unnamed = [cell for cell in cells[self.count or 2 :] if cell]
        if unnamed and not label:
            raise Doubt("the label's column is empty")
        shifts = self.count > 2 and max([self.label, *self.times.columns]) > 1
        cuts_a_name = not _NUMERIC.fullmatch(label) and not all(map(_NUMERIC.fullmatch, unnamed))
        if unnamed and (shifts or cuts_a_name):
            raise Doubt(f"there are more columns than expected. {_ADD_A_HEADER}")
        if self.listed.is_path(label):
            raise Doubt(f"a second {self.listed.noun} stands where the label belongs")
        return label

    def _cells_of(self, line: str) -> list[str]:
        noun, ending = self.listed.noun, self.listed.endings[0].decode()
        if self.path:
            cells = _cells(line, self.separator)
            if not self.listed.is_path("".join(cells[self.path :][:1])):
                raise Doubt(f"column {self.path + 1} holds no {noun}'s path. Quote it if need be")
            return cells
        if not (end := self.listed.path_end.search(line)):
            raise Doubt(f"there is no path with a known ending, such as {ending}")
        name, rest = line[: end.end(1)].strip(), line[end.end() :]
        name = name[1:].replace('""', '"') if name[0] in "\"'" else name
        after = _cells(rest.lstrip() if self.count <= 2 else rest, end[2])  # tabs may align
        if end[2] or self.count or len(after) < 2 or _NUMERIC.fullmatch(after[0]):
            return [name, *(after or [""] * bool(end[2]))]
        times = after[-2:] if self.listed.unit and len(after) > 2 else []
        times = times if all(map(is_time, times)) else []
        words = after[: len(after) - len(times)]
        if any(map(_NUMERIC.fullmatch, words)):
            raise Doubt("the label could be one word or several. Quote it, or use commas")
        return [name, " ".join(words), *times]


def _is_known(title: str) -> bool:
    return any(known.fullmatch(title) for known in (*_LABEL_TITLES, _NEVER_A_LABEL, _ROW_NUMBER))


def _label_column(titles: list[str], path: int, times: set[int]) -> int | None:
    others = [i for i, title in enumerate(titles) if i != path and i not in times]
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
