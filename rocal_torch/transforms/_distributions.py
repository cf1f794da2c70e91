"""Arguments that take another value for each sample."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..native.draws import Draws
from ..values.arrays import Floats, Ints
from ..values.errors import ArgumentError, number_within, whole_number
from ._arguments import finite_numbers

_FURTHEST_NORMAL = 8.6  # standard deviations, with uniform draws of 53 bits


class Distribution(ABC):
    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]: ...

    @abstractmethod
    def draw(self, draws: Draws) -> Floats:
        """One value for each sample."""

    @property
    def pieces(self) -> list[tuple[float, float, float]]:
        """For native code that draws: intervals, each with the chance of it or an earlier one."""
        raise ArgumentError(f"Give a number, a Uniform or a Choice here, not {self}.")

    def note_use(self, name: str, least: float, most: float) -> None:  # noqa: B027
        """It has become an argument with these limits."""


Drawn = float | Distribution


@dataclass(frozen=True)
class Constant(Distribution):
    """The same as a plain number."""

    value: float

    def __post_init__(self) -> None:
        _number("value", self.value)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.value, self.value

    @property
    def pieces(self) -> list[tuple[float, float, float]]:
        return [(*self.bounds, 1)]

    def draw(self, draws: Draws) -> Floats:
        draws.skip()
        return np.full(len(draws.places), float(self.value))


@dataclass(frozen=True)
class Uniform(Distribution):
    """Any number from `low` to `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if _number("low", self.low) > _number("high", self.high):
            raise ArgumentError(f"{self} needs low <= high.")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def pieces(self) -> list[tuple[float, float, float]]:
        return [(*self.bounds, 1)] if type(self) is Uniform else super().pieces

    def draw(self, draws: Draws) -> Floats:
        return draws.uniform(self.low, self.high)


class UniformInteger(Uniform):
    """A whole number from `low` to `high`, both included."""

    def __post_init__(self) -> None:
        whole_number("low", self.low), whole_number("high", self.high)
        super().__post_init__()

    def draw(self, draws: Draws) -> Floats:
        return self.low + np.floor((float(self.high) - self.low + 1) * draws.uniform())


@dataclass(frozen=True)
class Normal(Distribution):
    """A draw below `low` or above `high` counts as that limit."""

    mean: float
    std: float
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        _number("mean", self.mean)
        number_within("std", _number("std", self.std), 0, math.inf)
        given = {"low": self.low, "high": self.high}
        limits = [_number(name, limit) for name, limit in given.items() if limit is not None]
        if limits != sorted(limits):
            raise ArgumentError(f"{self} needs low <= high.")

    @property
    def bounds(self) -> tuple[float, float]:
        reach = _FURTHEST_NORMAL * self.std
        low, high = self._limited(np.array([self.mean - reach, self.mean + reach]))
        return float(low), float(high)

    def draw(self, draws: Draws) -> Floats:
        radius = np.sqrt(-2 * np.log1p(-draws.uniform()))
        return self._limited(self.mean + self.std * radius * np.cos(2 * np.pi * draws.uniform()))

    def _limited(self, values: Floats) -> Floats:
        low = -math.inf if self.low is None else self.low
        return np.clip(values, low, math.inf if self.high is None else self.high)


@dataclass(frozen=True)
class Choice(Distribution):
    """One of `values`, with chances in proportion to `weights`; by default, equal ones."""

    values: Sequence[float]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        values = finite_numbers("values", self.values)
        given = (1,) * len(values) if self.weights is None else self.weights
        weights = finite_numbers("weights", given)
        if len(weights) != len(values) or min(weights) < 0 or not 0 < sum(weights) < math.inf:
            raise ArgumentError(
                f"Each of the {len(values)} values needs a weight of 0 or more, and not all may "
                f"be 0, but the weights are {weights}."
            )
        vars(self).update(values=values, weights=weights)

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self.values), max(self.values)

    @property
    def pieces(self) -> list[tuple[float, float, float]]:
        return list(zip(self.values, self.values, self._chances().tolist(), strict=True))

    def draw(self, draws: Draws) -> Floats:
        return np.take(self.values, np.searchsorted(self._chances(), draws.uniform(), "right"))

    def _chances(self) -> Floats:
        sums = np.cumsum(np.array(self.weights))
        return np.asarray(sums / sums[-1])


class Watched(Distribution):
    """One that can be replaced in mid-pass. Whoever works ahead has to watch `changes`."""

    def __init__(self, current: Distribution) -> None:
        self.current, self.changes = current, 0
        self.latest = 0.0  # kept up from `Draws.latest` by whoever hands batches over
        self.uses: set[tuple[str, float, float]] = set()  # each argument's name and limits

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.current})"

    def set(self, new: Distribution) -> None:
        for name, least, most in list(self.uses):
            distribution_of(name, new, least, most)
        if new != self.current:
            self.current = new
            self.changes += 1

    @property
    def bounds(self) -> tuple[float, float]:
        return self.current.bounds

    @property
    def pieces(self) -> list[tuple[float, float, float]]:
        return self.current.pieces

    def note_use(self, name: str, least: float, most: float) -> None:
        self.uses.add((name, least, most))

    def draw(self, draws: Draws) -> Floats:
        values = self.current.draw(draws)
        draws.latest[self] = values[-1]
        return values


@dataclass(frozen=True)
class Tied(Distribution):
    """Gives a sample the same value in every transform that has the same `number`."""

    distribution: Distribution
    number: int

    @property
    def bounds(self) -> tuple[float, float]:
        return self.distribution.bounds

    def draw(self, draws: Draws) -> Floats:
        draws.skip()
        return self.distribution.draw(draws.common(self.number))


@dataclass(frozen=True)
class Mapped(Distribution):
    """Another's draws, through a function that never falls."""

    distribution: Distribution
    function: Callable[[Floats], Floats]

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.function(np.array(self.distribution.bounds, float)).tolist()
        return low, high

    def draw(self, draws: Draws) -> Floats:
        return self.function(self.distribution.draw(draws))


@dataclass(frozen=True, eq=False)
class Given(Distribution):
    """Values that one batch's samples have already, by their rising `places`."""

    values: Floats
    places: Ints

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    def draw(self, draws: Draws) -> Floats:
        return np.asarray(self.values[np.searchsorted(self.places, draws.places)], float)


@dataclass(frozen=True)
class BySlot(Distribution):
    """A value for each sample of a whole batch. The frames of a clip share one."""

    values: tuple[float, ...]

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self.values), max(self.values)

    def draw(self, draws: Draws) -> Floats:
        return np.repeat(self.values, len(draws.places) // len(self.values))


def distribution_of(name: str, value: Drawn, least: float, most: float) -> Distribution:
    if isinstance(value, Sequence) and len(value) == 2:
        raise ArgumentError(
            f"{name} takes a number or a distribution, such as Uniform{tuple(value)}."
        )
    distribution = value if isinstance(value, Distribution) else Constant(_number(name, value))
    low, high = distribution.bounds
    if not least <= low <= high <= most:
        found = low if low < least else high
        cure = " Give Normal a low and a high." * isinstance(value, Normal)
        verb = "is" if low == high else "can be"
        raise ArgumentError(f"{name} must be from {least} to {most}, but {verb} {found}.{cure}")
    distribution.note_use(name, least, most)
    return distribution


def range_of(
    name: str, value: Any, least: float, most: float, around: float | None = None
) -> Distribution:
    """Of torchvision's (low, high). One number is a constant, or the reach from `around`."""
    if not isinstance(value, Distribution):
        ends = finite_numbers(name, value)
        if len(ends) == 1 and around is not None:
            reach = number_within(name, ends[0], 0, most - around)
            ends = (max(around - reach, least), around + reach)
        if len(ends) > 2 or ends[0] > ends[-1]:
            raise ArgumentError(
                f"{name} must be a number, a distribution or (low, high) with low <= high, "
                f"not {value!r}."
            )
        value = Uniform(ends[0], ends[-1])
    return distribution_of(name, value, least, most)


def check_whole(name: str, value: Drawn) -> None:
    """What a distribution draws for such an argument is rounded."""
    if not isinstance(value, Distribution):
        whole_number(name, value)


def _number(name: str, value: Any) -> float:
    with suppress(OverflowError):  # of an int that no float can hold
        if isinstance(value, numbers.Real | np.bool_) and math.isfinite(value):
            return float(value)
    raise ArgumentError(f"{name} must be a number, not {value!r}.")
