"""Making functions of what a program repeats, so that the compiler's work grows with the distinct code.

There are two kinds of repeat. A call, loop or checkpoint may occur again anywhere. And a Python loop over layers or
leaves has left runs of like equations, with no call to mark them. Runs are found from the names of the primitives
alone and cut into pieces. The pieces that then agree in every detail but their literals become calls of one function.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from polyad.compiler.program_passes.functions import Function, is_cheap_to_call
from polyad.compiler.program_passes.runs import Run, runs
from polyad.compiler.program_passes.schedule import VIEWS, in_order_of_work, needed_first, without_duplicates
from polyad.compiler.program_passes.structure import Structures, exactly
from polyad.control.higher_order import HigherOrder, all_equations
from polyad.control.scan import LoopPrimitive, Map
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program, Term, Var, symbols_in
from polyad.core.values import Literal
from polyad.primitives.grids import Identity
from polyad.primitives.slicing import Slice
from polyad.shapes.polynomial import estimate

# In equations: the least size of a function, and the least that it must spare the compiler.
LEAST_SIZE, LEAST_SAVED = 6, 30


def share_repeats(program: Program) -> Program:
    return _Sharing(program).rewritten(program, in_loop=False) if program.weight > LEAST_SAVED else program


class _Sharing:
    """What is known of a whole program, with all that is inside it."""

    def __init__(self, whole: Program) -> None:
        self.structures = Structures()
        large = [equation.primitive for equation in all_equations(whole) if equation.primitive.weight >= LEAST_SIZE]
        self._alike: dict[tuple[type, int], list[Primitive]] = defaultdict(list)
        for primitive in large:
            self._alike[type(primitive), primitive.weight].append(primitive)
        self._uses: dict[tuple[type, int], Counter[int]] = {}
        self._functions: dict[tuple[int, bool], Function] = {}
        self._done: dict[tuple[Program, bool], Program] = {}

    def uses(self, primitive: Primitive) -> int:
        """How often it occurs. Few have a rival of their class and size, so few need a closer look."""
        kind = type(primitive), primitive.weight
        if len(rivals := self._alike.get(kind, ())) < 2:
            return 1
        if kind not in self._uses:
            self._uses[kind] = Counter(map(self.structures.of_primitive, rivals))
        return self._uses[kind][self.structures.of_primitive(primitive)]

    def function(self, program: Program, in_loop: bool) -> Function:
        key = self.structures.of_program(program, exactly, level=-1), in_loop
        if key not in self._functions:
            equations = tuple(self.inside(equation, in_loop) for equation in program.equations)
            self._functions[key] = Function(Program(program.inputs, equations, program.outputs))
        return self._functions[key]

    def inside(self, equation: Equation, in_loop: bool) -> Equation:
        """A `Map` is left alone, since how it is shared among threads depends on the exact work of its body."""
        primitive = equation.primitive
        if not isinstance(primitive, HigherOrder) or isinstance(primitive, Map) or primitive.weight <= LEAST_SIZE:
            return equation
        in_loop |= isinstance(primitive, LoopPrimitive)
        if all(self.rewritten(program, in_loop) is program for program in primitive.programs):
            return equation
        return equation._replace(primitive=primitive.map_programs(lambda program: self.rewritten(program, in_loop)))

    def rewritten(self, program: Program, in_loop: bool) -> Program:
        if (program, in_loop) not in self._done:
            self._done[program, in_loop] = self._rewritten(program, in_loop)
        return self._done[program, in_loop]

    def _rewritten(self, program: Program, in_loop: bool) -> Program:
        seeded = _after_identities(program)
        new = program
        if len(program.equations) > LEAST_SAVED or any(self.uses(e.primitive) > 1 for e in program.equations):
            new = _Cutting(self, without_duplicates(program, self.structures), in_loop).with_calls() or program
        equations = tuple(
            e if type(e.primitive) is Function or not seeded.isdisjoint(e.results) else self.inside(e, in_loop)
            for e in new.equations
        )
        is_same = new is program and all(a is b for a, b in zip(equations, program.equations, strict=True))
        return program if is_same else Program(new.inputs, equations, new.outputs)


def _after_identities(program: Program) -> set[Term]:
    """What comes from the identity that a Jacobian starts with. A call would hide its zeros from the pass `seeds`."""
    found: set[Term] = set()
    for primitive, operands, results, _ in program.equations:
        if type(primitive) is Identity or (found and not found.isdisjoint(operands)):
            found.update(results)
    return found


class _Piece(NamedTuple):
    """The work from `start` to `stop`, with the views that it needs, as a program that has no outputs yet."""

    start: int
    stop: int
    program: Program

    @property
    def made(self) -> list[Var]:
        return [var for equation in self.program.equations for var in equation.results]

    @property
    def literals(self) -> list[Literal]:
        return [term for equation in self.program.equations for term in equation.operands if type(term) is Literal]


class _Cutting:
    """Cuts one program into pieces."""

    def __init__(self, sharing: _Sharing, program: Program, in_loop: bool) -> None:
        self.sharing, self.program, self.in_loop = sharing, program, in_loop
        order = in_order_of_work(program)
        self.work = [equation for equation in order if type(equation.primitive) not in VIEWS]
        self.views = {equation.results[0]: equation for equation in order if type(equation.primitive) in VIEWS}
        self.seeded = _after_identities(program)
        # For each value, the one that it views, and for those the last place that uses them.
        self.roots: dict[Term, Term] = {}
        for var, view in self.views.items():
            self.roots[var] = self.roots.get(view.operands[0], view.operands[0]) if view.operands else var
        self.last_use = {self.roots.get(x, x): k for k, equation in enumerate(self.work) for x in equation.operands}
        self.stored = {*program.inputs, *(self.roots.get(x, x) for x in program.outputs)}

    def piece(self, start: int, stop: int) -> _Piece:
        equations: list[Equation] = []
        made: set[Term] = set()
        inputs: dict[Var, None] = {}

        def add(equation: Equation) -> None:
            for term in equation.operands:
                if type(term) is Var and term not in made:
                    view = self.views.get(term)
                    # Each trip may take another small part of an array, as with `weights[k]`. The caller cuts that out.
                    if view and (self.roots[term] in made or not _is_small_part(view)):
                        add(view)
                    else:
                        inputs[term] = None
            equations.append(equation)
            made.update(equation.results)

        for equation in self.work[start:stop]:
            add(equation)
        return _Piece(start, stop, Program(tuple(inputs), tuple(equations), ()))

    def outputs(self, piece: _Piece) -> list[Var]:
        made = (var for equation in self.work[piece.start : piece.stop] for var in equation.results)
        return [var for var in made if var in self.stored or self.last_use.get(var, 0) >= piece.stop]

    def can_be_called(self, piece: _Piece) -> bool:
        if not self.seeded.isdisjoint(piece.made):
            return False
        if not (bound := piece.program.bound_symbols):
            return True
        later = self.work[piece.stop :]
        needed = [*(term for equation in later for term in equation.operands), *self.program.outputs]
        others = itertools.chain(later, needed_first(needed, dict[Term, Equation](self.views.items())))
        return bound.isdisjoint(symbols_in(self.outputs(piece)).union(*(e.symbols for e in others)))

    def is_cheap(self, piece: _Piece) -> bool:
        crossing = [x for x in (*piece.program.inputs, *self.outputs(piece)) if self.roots.get(x, x) not in self.stored]
        return is_cheap_to_call(piece.program, list(crossing), self.in_loop)

    def best_start(self, run: Run) -> int:
        """Where to begin, so that the cuts fall where the fewest elements cross. No whole period is given up."""
        first, live = run.start + run.period, Counter[int]()
        for place in range(run.start, first + (spare := (run.stop - run.start) % run.period)):
            for var in self.work[place].results:
                if place < (end := self.last_use.get(var, 0)) <= place + run.period:
                    live[place + 1] += (elements := int(estimate(*var.type.shape)))
                    live[end + 1] -= elements
        crossing = list(itertools.accumulate(live[place] for place in range(run.start, first + spare + 1)))[
            run.period :
        ]
        return run.start + crossing.index(min(crossing))

    def pieces_of(self, run: Run) -> list[_Piece]:
        """Each has as few periods as make it worth a call."""
        start, length = self.best_start(run), run.period
        while start + 2 * length <= run.stop:
            sample = self.piece(start + length, start + 2 * length)
            if sample.program.weight >= LEAST_SIZE and self.is_cheap(sample):
                return [self.piece(k, k + length) for k in range(start, run.stop - length + 1, length)]
            length *= 2
        return []

    def groups(self, pieces: Sequence[_Piece], count: Callable[[list[_Piece]], int] = len) -> list[list[_Piece]]:
        """The equal pieces that are worth a function. `count` gives all the uses that a group's would have."""
        equal: dict[int, list[_Piece]] = defaultdict(list)
        for piece in filter(self.can_be_called, pieces):
            equal[self.sharing.structures.of_program(piece.program, lambda x: x.data.dtype, level=-1)].append(piece)
        # A run over leaves of many shapes gains from all its groups together.
        repeated = [group for group in equal.values() if count(group) > 1 and self.is_cheap(group[-1])]
        saved = sum((count(group) - 1) * group[0].program.weight for group in repeated)
        return repeated if saved >= LEAST_SAVED else []

    def with_calls(self) -> Program | None:
        names = (equation.primitive.name for equation in self.work)
        groups = self.groups([piece for run in runs(names, LEAST_SAVED // 2) for piece in self.pieces_of(run)])
        taken = {k for group in groups for piece in group for k in range(piece.start, piece.stop)}
        uses = {k: self.sharing.uses(equation.primitive) for k, equation in enumerate(self.work) if k not in taken}
        groups += self.groups([self.piece(k, k + 1) for k in uses if uses[k] > 1], lambda group: uses[group[0].start])
        if not groups:
            return None
        work: list[Equation | None] = list(self.work)
        for group in groups:
            for piece, call in zip(group, self.calls(group), strict=True):
                work[piece.start : piece.stop] = [call, *[None] * (piece.stop - piece.start - 1)]
        equations, views = list[Equation](), dict[Term, Equation](self.views.items())
        for equation in filter(None, work):
            equations += [*needed_first(equation.operands, views), equation]
        equations += needed_first(self.program.outputs, views)
        return Program(self.program.inputs, tuple(equations), self.program.outputs)

    def calls(self, group: Sequence[_Piece]) -> Iterator[Equation]:
        """The function gives whatever any caller needs, and takes the literals that differ between them."""
        first, literals, made = group[0], [piece.literals for piece in group], [piece.made for piece in group]
        wanted = [set(self.outputs(piece)) for piece in group]
        given = [
            k for k in range(len(made[0])) if any(own[k] in outputs for own, outputs in zip(made, wanted, strict=True))
        ]
        varying = [k for k, column in enumerate(zip(*literals, strict=True)) if len(set(map(exactly, column))) > 1]
        parameters, slots = {k: Var(literals[0][k].type) for k in varying}, itertools.count()
        equations = tuple(
            e._replace(operands=tuple(parameters.get(next(slots), x) if type(x) is Literal else x for x in e.operands))
            for e in first.program.equations
        )
        program = Program((*first.program.inputs, *parameters.values()), equations, tuple(made[0][k] for k in given))
        function = self.sharing.function(program, self.in_loop)
        for piece, constants, own in zip(group, literals, made, strict=True):
            operands: tuple[Term, ...] = (*piece.program.inputs, *(constants[k] for k in varying))
            yield Equation(function, operands, tuple(own[k] for k in given), self.work[piece.start].line)


def _is_small_part(view: Equation) -> bool:
    whole, part = (estimate(*terms[0].type.shape) if terms else 0 for terms in view[1:3])
    return type(view.primitive) is Slice and 2 * part <= whole
