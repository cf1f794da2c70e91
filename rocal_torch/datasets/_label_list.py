"""Text files with a file's path and its label on each line."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ..values.errors import ArgumentError
from ._columns import IMAGES, Columns, Listed
from ._faults import Faults
from ._list_times import Doubt
from ._listing import Path, absolute

_LONGEST_LINE = 1 << 16
_LINES_ABOVE = 20  # among which the header is looked for
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,9}(?:\.00?)?|[0-9](?:\.[0-9]+)?[eE]\+0?[0-8])")
_EMPTY = re.compile(r"""[\s,;|"'\x1a]*(?:#|$)""")
# No title ends in a file's name and a label, or is just an identifier and a number.
_OTHER_FILE = re.compile(
    r"""(?:[/\\]\w+|\w\.[a-z]\w{1,4})["']?[\s,;|]+[^\s,;|]+\s*$|^[a-z]*[0-9_]\w*[\s,;|]+[0-9]+\s*$""",
    re.IGNORECASE,
)


class Row(NamedTuple):
    line: int
    path: bytes
    label: str  # empty if there is none
    span: tuple[float, float]
    unit: str | None


def label_number(label: str) -> int | None:
    return int(float(label)) if _NUMBER.fullmatch(label) and float(label).is_integer() else None


def read_label_list(path: Path, listed: Listed = IMAGES) -> Iterator[tuple[bytes, int]]:
    """For lists whose labels must be numbers."""
    for line, name, label, *_ in read_rows(path, listed):
        if (number := label_number(label)) is None:
            raise ArgumentError(
                f"{path}, line {line}: expected a whole number as the label, as in "
                f"'cats/1.jpg 3', but found {label!r:.100}. Mend the line."
            )
        yield name, number


def read_rows(path: Path, listed: Listed, faults: Faults | None = None) -> Iterator[Row]:
    """A title and a header may come first. The header can name the columns among others.

    With `faults`, it reads on past a doubtful line.
    """
    preamble: deque[str] = deque(maxlen=_LINES_ABOVE)
    columns = None
    for number, line in _lines(path):
        if _EMPTY.match(line) or not (
            columns or listed.path_end.search(line) or _OTHER_FILE.search(line[-300:])
        ):
            preamble.append(line)
            continue
        try:
            columns = columns or Columns.of(listed, list(preamble), line)
            name, label, span, unit = columns.split(line)
        except Doubt as doubt:
            fault = (
                f"{path}, line {number}: {doubt}, in {line.strip()!r:.100}. "
                f"Lines look like '{listed.example} 3' or '{listed.example},tabby cat'"
                f"{', and may go on with a start and an end' * bool(listed.unit)}."
            )
            if faults is None or columns is None:
                raise ArgumentError(fault) from None
            faults.add(fault)
            continue
        yield Row(
            number, name.replace("\\", "/").encode(errors="surrogateescape"), label, span, unit
        )
    if not columns:
        raise ArgumentError(
            f"{path} has no line with a path and a label, such as '{listed.example} 3'. "
            "Paths must have their endings."
        )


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
