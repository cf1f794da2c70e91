"""The columns of a list that say which stretch of a video or a sound file a line means."""

import re
from dataclasses import dataclass

_ROLES = {
    **dict.fromkeys(
        ["start", "starting", "begin", "beg", "onset", "offset", "from", "tmin"], "start"
    ),
    **dict.fromkeys(["end", "ending", "stop", "finish", "to", "tmax"], "end"),
    **dict.fromkeys(["duration", "dur", "length", "num"], "duration"),
}
_UNITS = {
    **dict.fromkeys(["time", "timestamp", "second", "sec", "s", "t"], "seconds"),
    **dict.fromkeys(["frame", "sample", "index", "idx"], "frames"),
}
_WORD = re.compile(
    "|".join(sorted([*_ROLES, *_UNITS, "clip", "segment", "event"], key=len, reverse=True))
)
_CURE = "must hold seconds or frames, under a title such as start_time or end_frame"
_PLAINLY_TIMES = {"start", "begin", "onset", "offset", "end", "stop", "finish"}
DECIMAL = "numbers with a point"  # in place of a unit: pandas writes frames so too
_TIME = re.compile(r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(\d{1,12}(?:[.,]\d*)?|\.\d+)(e[-+]0\d)?", re.I)


class Doubt(Exception):
    """Why a line cannot be understood."""


def is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell))


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _words(title: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", title)]


def names_a_time(titles: list[str]) -> bool:
    """Also "first_frame" and "last_frame", of which the second would be included."""
    return any(
        words & _PLAINLY_TIMES or (words & {"first", "last"} and words & _UNITS.keys())
        for words in (set(_words(title)) for title in titles)
    )


@dataclass(frozen=True)
class TimeColumns:
    start: int | None = None
    end: int | None = None
    duration: int | None = None
    unit: str | None = None

    @staticmethod
    def named_in(titles: list[str]) -> "TimeColumns":
        columns, units = dict[str, int](), dict[str, str | None]()
        has_onset = any("onset" in title.lower() for title in titles)
        for i, title in enumerate(titles):
            # Words may be run together. A single letter counts only by itself: "ends" has no unit.
            squeezed = "".join(words := _words(title))
            known = [word for word in _WORD.findall(squeezed) if len(word) > 1 or word in words]
            if _WORD.sub("", squeezed):
                if names_a_time([title]):
                    raise Doubt(f"the column {title!r} {_CURE}")
            elif known == ["num"]:
                continue
            elif word := next((word for word in known if word in _ROLES), None):
                role = "end" if word == "offset" and has_onset else _ROLES[word]
                columns.setdefault(role, i)
                units.setdefault(role, next((_UNITS[w] for w in known if w in _UNITS), None))
        used = {units.get("start"), units.get("end", units.get("duration"))} - {None}
        if "start" in columns and len(used) > 1:
            raise Doubt("the header has the start and the end in different units")
        return TimeColumns(
            **columns, unit=next(iter(used), None) if columns.keys() - {"duration"} else None
        )

    @property
    def columns(self) -> set[int]:
        return {column for column in (self.start, self.end, self.duration) if column is not None}

    def check_whole(self, unknown_titles: list[str]) -> None:
        has_end = self.end is not None or (self.start is not None and self.duration is not None)
        if unknown_titles and has_end != (self.start is not None):
            missing = "start" if has_end else "end"
            raise Doubt(f"there is no {missing}. If it is one of {unknown_titles}, that {_CURE}")

    def span(self, cells: list[str]) -> tuple[float, float]:
        """An end of 0 is the file's."""
        start, end = self._number(cells, self.start), self._number(cells, self.end)
        if self.end is None and self.start is not None:
            duration = self._number(cells, self.duration)
            if not duration and "0" in _cell(cells, self.duration):
                raise Doubt("the duration is 0")
            return start, duration and start + duration
        return start, end

    def unit_in(self, cells: list[str]) -> str | None:
        has_clock_times = any(":" in _cell(cells, column) for column in self.columns)
        has_point = "." in _cell(cells, self.start)
        return "seconds" if has_clock_times else self.unit or (DECIMAL if has_point else None)

    def _number(self, cells: list[str], column: int | None) -> float:
        cell = _cell(cells, column)
        if not cell or (cell in ("-1", "-1.0") and column != self.start):
            return 0
        if not (time := _TIME.fullmatch(cell)) or re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise Doubt(f"{cell!r:.40} is no start or end, such as 120, 4.5 or 1:30")
        hours, minutes, seconds, exponent = time.groups("")
        whole_minutes = 60 * int(hours or 0) + int(minutes or 0)
        return 60 * whole_minutes + float(seconds.replace(",", ".") + exponent)
