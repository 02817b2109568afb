"""A measured figure beside its target."""

from typing import NamedTuple


class Result(NamedTuple):
    """`value` should be at least `target`, or with `at_most` no more. None is a figure or target that is absent."""

    name: str
    value: float | None
    target: float | None = None
    at_most: bool = False
    detail: str = ""

    @property
    def met(self):
        if self.value is None or self.target is None:
            return None
        return self.value <= self.target if self.at_most else self.value >= self.target

    def __str__(self):
        target = "" if self.target is None else f"{'<=' if self.at_most else '>='} {self.target:g}x"
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        value = "unavailable" if self.value is None else times(self.value)
        return f"{self.name:<58}{value:>11}  {target:<9}{verdict:<8}{self.detail}".rstrip()


def times(ratio):
    return f"{ratio:.2f}x" if ratio < 100 else f"{ratio:.0f}x"


def duration(seconds):
    unit, scale = next((u, s) for u, s in [("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)] if seconds * s >= 1)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1 if seconds * scale < 100 else 0}f} {unit}"


def megabytes(count):
    return f"{count / 1e6:.1f} MB"


def listed(figures, show=duration):
    return ", ".join(f"{name} {show(figure)}" for name, figure in figures.items())


def speedup(name, seconds, rival="jax", target=None):
    """How many times faster polyad is than the rival."""
    pair = {library: seconds[library] for library in ("polyad", rival)}
    return Result(name, seconds[rival] / seconds["polyad"], target, detail=listed(pair))


def slowdown(name, seconds, target):
    """The second of two times, in multiples of the first."""
    base, other = seconds.values()
    return Result(name, other / base, target, at_most=True, detail=listed(seconds))
