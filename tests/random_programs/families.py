"""The families of programs, each with sizes that reach some part of the compiler, and a seed's pick of them."""

import contextlib
import random

from random_programs.generator import Generator
from random_programs.operations import ROW_OPERATIONS, contract
from random_programs.syntax import RandomProgram
from random_programs.writer import Unsuitable

SIZES = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 35]


class Rows(Generator):
    """Objectives summed over data points, such as a mixture's: one long axis, which leads, and a few small ones."""

    def __init__(self, *settings, **limits):
        super().__init__(*settings, **limits)
        self.weights = {f: weight * (8 if f in ROW_OPERATIONS else 1) for f, weight in self.weights.items()}
        self.nesting /= 3
        self.stack = [*self.stack[:1], Generator.grad] if self.chance(0.6) else self.stack

    def draw_size(self):
        return self.rng.choice(self.constants)

    def draw_shape(self):
        small = tuple(self.draw_size() for _ in range(self.rng.choice([0, 1, 1, 1, 2])))
        return (self.symbolic[1], *small) if self.chance(0.7) else small

    def operands(self, kinds="fib"):
        """Parameters have no long axis, so their gradients are sums over it."""
        if not self.arguments:
            self.argument((self.symbolic[1], self.draw_size()), self.floats[0])
        shape = tuple(self.draw_size() for _ in range(self.rng.randint(1, 2)))
        return [*super().operands(kinds)[:2], self.obtain(shape, self.floats[0], new=1)]


class Matrices(Generator):
    """Products whose sides are all long enough for the library."""

    def __init__(self, *settings, **limits):
        super().__init__(*settings, **limits)
        self.weights[contract] = sum(self.weights.values()) / 2

    def draw_shape(self):
        return self.draw_size(), self.draw_size()


def draw_family(rng):
    """A generator, values of m and n, the constant sizes to use, and a limit on an array's elements."""
    small = lambda: rng.choice(SIZES[: rng.choice([6, 10, len(SIZES)])])
    few = [rng.randint(2, 4), rng.choice([1, 2, 3, 5, 8, 10])]
    families = {
        (Generator, (small(), small()), (small(), few[0], 1), 20_000): 12,
        (Generator, (small(), rng.randint(2000, 30_000)), (small(), 2, 1), 400_000): 1,
        (Rows, (1, rng.choice([rng.randint(17, 200), rng.randint(2000, 20_000)])), tuple(few), 800_000): 5,
        (Matrices, (rng.randint(48, 70), rng.randint(48, 70)), (rng.randint(48, 64), 2), 100_000): 1,
    }
    family, first, constants, most = rng.choices(list(families), list(families.values()))[0]
    floor = rng.choice([0, 1, 1, 3])
    others = [[min(size, max(floor, rng.choice([0, 1, small()]))) for size in first] for _ in range(2)]
    points = dict.fromkeys(map(tuple, [first, *others]))
    return family, tuple({"m": m, "n": n} for m, n in points), constants, most


def generate(seed, portable=False, order=2):
    rng = random.Random(seed)
    while True:
        family, sizes, constants, most = draw_family(rng)
        floats = rng.choice([["float64"]] * 4 + [["float32"], ["float32", "float64"]])
        generator = family(rng, sizes, constants, floats, most, portable=portable, order=order)
        with contextlib.suppress(Unsuitable):
            main, _ = generator.inner([], lambda g=generator: g.outputs(most=6))
            return RandomProgram(seed, main, generator.types, sizes, "float32" in floats)
