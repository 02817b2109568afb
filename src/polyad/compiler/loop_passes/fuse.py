"""Fusing by rows: putting the sweeps that share an axis into one loop, and then again inside it.

Sweeps may share a loop when each buffer that one of them writes is, for all of them, indexed by the loop's
variable on the same axis. A buffer that nothing else touches then loses that axis, and ends as scratch or a
register. A sum along the axis can join too, but not its readers. So the forward and backward passes of a sum
over data points become one loop that stores nothing as long as the data.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from polyad.compiler.loop_passes.tasks import Sweep, Task
from polyad.ir.expressions import IndexVariable, Rewriter, index_variable, index_variables, variables_in
from polyad.ir.loops import Buffer, For, Statement, Store
from polyad.shapes.polynomial import Dim, Shape, Symbol, estimate, split_multiples, symbols_of

# Tasks are fused this many at a time, which caps a kernel's size and keeps compile time linear.
WINDOW = 200
# Arrays of more elements than these are taken not to stay in the first and the second level of cache.
LARGE, HUGE = 2048, 65536


def fuse(tasks: Sequence[Task], temporaries: set[Buffer]) -> list[Statement]:
    """Loop nests for the tasks. Only `temporaries` may lose axes."""
    users: Counter[Hashable] = Counter(
        resource for task in tasks for resource in task.reads | task.writes if resource in temporaries
    )
    windows = [tasks[start : start + WINDOW] for start in range(0, len(tasks), WINDOW)]
    return [statement for window in windows for statement in _Level(window, users, 0).statements()]


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class _Use(NamedTuple):
    """How the sweeps of a loop use one buffer."""

    axes: int  # A bit for each axis that they all index by the loop's variable.
    written: bool
    combine: str | None  # Set if all that they do is combine into it.
    sweeps: int

    def __or__(self, other: _Use) -> _Use:
        combine = self.combine if self.combine == other.combine else None
        return _Use(self.axes & other.axes, self.written or other.written, combine, self.sweeps + other.sweeps)

    @property
    def legal(self) -> bool:
        return self.sweeps == 1 or not self.written or bool(self.axes or self.combine)


def _use(sweep: Sweep, variable: IndexVariable, buffer: Buffer) -> _Use:
    axes = -1
    for indices in sweep.accesses[buffer]:
        axes &= sum(1 << axis for axis, index in enumerate(indices) if index is variable)
    written = buffer is sweep.store.buffer
    # A sweep that clears its slab first cannot let others add to that slab early.
    commutes = written and len(sweep.accesses[buffer]) == 1 and not (sweep.initial and sweep.owns(variable))
    if written and sweep.initial and not sweep.owns(variable):
        axes = 0
    return _Use(axes, written, sweep.store.combine if commutes else None, 1)


def _writes_apart(sweep: Sweep, variable: IndexVariable) -> bool:
    """Whether different values of the variable touch different elements of the sweep's own buffer."""
    first, *others = sweep.accesses[sweep.store.buffer]
    for axis, index in enumerate(first):
        stride, rest = split_multiples(index, variable)
        steady = isinstance(stride, int) and stride != 0 and symbols_of(rest).isdisjoint(sweep.variables)
        if steady and all(indices[axis] == index for indices in others):
            return True
    return False


def _serial(sweep: Sweep, variable: IndexVariable) -> bool:
    if sweep.store.combine is not None or sweep.is_pointwise:
        return False
    return not _writes_apart(sweep, variable)


def _choices(sweep: Sweep) -> list[IndexVariable]:
    """The variables that may get the next loop. Overwrites keep their order."""
    ordered = [variable for variable in sweep.variables if _serial(sweep, variable)]
    return [variable for variable in sweep.variables if variable not in ordered[1:]]


def _footprint(sweep: Sweep, indices: Shape) -> float:
    """How many elements one of the sweep's accesses has yet to range over."""
    symbols = symbols_of(*indices)
    return estimate(*(variable.extent for variable in sweep.variables if variable in symbols))


def _leads(sweep: Sweep, variable: IndexVariable, indices: Shape) -> bool:
    """Whether a loop over the variable goes through a large array in the order of its memory."""
    moving = [symbols for index in indices if not (symbols := symbols_of(index)).isdisjoint(sweep.variables)]
    return bool(moving) and variable in moving[0] and _footprint(sweep, indices) > LARGE


@dataclass
class _Group:
    variables: dict[int, IndexVariable]
    uses: dict[Buffer, _Use]
    members: int = 0
    ancestors: int = 0
    descendants: int = 0


class _Level:
    """Sorts tasks into loops at one depth. Sets of tasks are bit masks."""

    def __init__(self, tasks: Sequence[Task], users: Counter[Hashable], depth: int) -> None:
        self.tasks, self.users, self.depth = tasks, users, depth
        self.sweeps = {k: task for k, task in enumerate(tasks) if isinstance(task, Sweep) and task.variables}
        self.touching: dict[Buffer, list[int]] = defaultdict(list)
        for k, sweep in self.sweeps.items():
            for buffer in sweep.accesses:
                self.touching[buffer].append(k)
        self.ancestors, self.descendants = [0] * len(tasks), [0] * len(tasks)
        written: dict[Hashable, int] = defaultdict(int)
        seen: dict[Hashable, int] = defaultdict(int)
        for k, task in enumerate(tasks):
            for resource in task.reads:
                self.ancestors[k] |= written[resource]
            for resource in task.writes:
                self.ancestors[k] |= seen[resource]
            for resource in task.reads | task.writes:
                seen[resource] |= self.ancestors[k] | 1 << k
            for resource in task.writes:
                written[resource] = seen[resource]
            for earlier in _bits(self.ancestors[k]):
                self.descendants[earlier] |= 1 << k

    def statements(self) -> list[Statement]:
        groups: dict[int, _Group] = {}
        for seed in sorted(self.sweeps, key=lambda k: -self.sweeps[k].trips):
            if seed in self.sweeps:
                group = self.best_group(seed)
                self.settle(group)
                groups[min(group.variables)] = group
        grouped = {k for group in groups.values() for k in group.variables}
        units = {
            k: groups[k].members if k in groups else 1 << k
            for k in range(len(self.tasks))
            if k in groups or k not in grouped
        }
        result: list[Statement] = []
        done = 0
        while units:  # In the order of the program, as far as the groups allow.
            k = next(k for k, members in units.items() if not self.ancestors[k] & ~members & ~done)
            done |= units.pop(k)
            task = self.tasks[k]
            if k in groups:
                result += self.loop(groups[k])
            else:
                result += self.cleared(task) + [_finished(task)] if isinstance(task, Sweep) else [task.statement]
        return result

    def best_group(self, seed: int) -> _Group:
        best, best_gain = None, 0.0
        for variable in _choices(self.sweeps[seed]):
            group = self.grow(seed, variable)
            gain = self.gain(group)
            if best is None or gain > best_gain + abs(best_gain) / 4:  # Earlier ones are outer, and not summed.
                best, best_gain = group, gain
        assert best is not None
        return best

    def gain(self, group: _Group) -> float:
        """The elements that this loop keeps close at hand or streams in order, less those that it fetches again."""
        sizes: dict[Buffer, float] = {}
        wasted: dict[Buffer, float] = {}
        for k, variable in group.variables.items():
            sweep = self.sweeps[k]
            for buffer, (indices, *_) in sweep.accesses.items():
                use = group.uses[buffer]
                if (use.written and use.sweeps > 1 and use.axes) or _leads(sweep, variable, indices):
                    sizes[buffer] = _footprint(sweep, indices)
                elif (footprint := _footprint(sweep, indices)) > HUGE and not symbols_of(*buffer.shape):
                    if variable not in symbols_of(*indices):
                        wasted[buffer] = footprint * (estimate(variable.extent) - 1)
                    elif variable in symbols_of(indices[-1]):  # Each trip takes one element of every cache line.
                        wasted[buffer] = footprint * (min(estimate(variable.extent), 8) - 1)
        return sum(sizes.values()) - sum(wasted.values())

    def grow(self, seed: int, variable: IndexVariable) -> _Group:
        group = _Group({}, {})
        waiting, put_off = [(seed, variable)], []
        offered = set(waiting)
        while waiting:
            k, variable = waiting.pop(0)
            if k in group.variables:
                continue
            members = group.members | 1 << k
            ancestors, descendants = (group.ancestors | self.ancestors[k], group.descendants | self.descendants[k])
            if ancestors & descendants & ~members:  # Something that is not yet a member must run in between.
                put_off.append((k, variable))
                continue
            sweep = self.sweeps[k]
            uses = {buffer: _use(sweep, variable, buffer) for buffer in sweep.accesses}
            joined = {buffer: use | group.uses[buffer] if buffer in group.uses else use for buffer, use in uses.items()}
            if not all(use.legal for use in joined.values()):
                continue
            group.variables[k] = variable
            group.uses.update(joined)
            group.members, group.ancestors, group.descendants = members, ancestors, descendants
            if _serial(sweep, variable):
                break  # It stays alone, since the others could not be vectorised beside it.
            found = [pair for pair in self.neighbours(sweep, variable, joined, group.variables) if pair not in offered]
            offered.update(found)
            waiting, put_off = sorted(waiting + put_off + found, key=lambda pair: pair[0]), []
        return group

    def neighbours(
        self, sweep: Sweep, variable: IndexVariable, uses: dict[Buffer, _Use], members: Container[int]
    ) -> Iterator[tuple[int, IndexVariable]]:
        """The sweeps that it would pay to have in the same loop, each with its variable."""
        for buffer, (indices, *_) in sweep.accesses.items():
            large = _footprint(sweep, indices) > LARGE
            for axis in _bits(uses[buffer].axes):
                for k in self.touching[buffer]:
                    if k in members or (other := self.sweeps.get(k)) is None:
                        continue
                    theirs = other.accesses[buffer][0][axis]
                    if not isinstance(theirs, IndexVariable) or theirs not in other.variables:
                        continue
                    if theirs.extent != variable.extent or _serial(other, theirs):
                        continue
                    related = buffer in (sweep.store.buffer, other.store.buffer) or _leads(sweep, variable, indices)
                    # A sum whose terms come from outer loops cannot keep its total in a register.
                    if related and (large or not (_spills(other, theirs) or _spills(sweep, variable))):
                        yield k, theirs

    def settle(self, group: _Group) -> None:
        """From here on the members are one task, and whatever depends on one depends on all."""
        before, after = group.ancestors | group.members, group.descendants | group.members
        for k in _bits(after):
            self.ancestors[k] |= before
        for k in _bits(before):
            self.descendants[k] |= after
        for k in group.variables:
            del self.sweeps[k]

    def loop(self, group: _Group) -> list[Statement]:
        members = [(task, v) for k, v in sorted(group.variables.items()) if isinstance(task := self.tasks[k], Sweep)]
        loop = For(index_variable(f"k{self.depth}", members[0][1].extent), [])
        result: list[Statement] = []
        for sweep, variable in members:
            buffer, use = sweep.store.buffer, group.uses[sweep.store.buffer]
            if not use.axes and not (use.sweeps == 1 and _writes_apart(sweep, variable)):
                if use.combine is None:
                    loop.serial = True
                else:
                    loop.accumulated[buffer] = use.combine
            if not sweep.owns(variable):
                result += self.cleared(sweep)
            sweep.variables.remove(variable)
            sweep.bound[variable] = loop.variable
        local = [b for b, use in group.uses.items() if use.written and use.axes and use.sweeps == self.users[b]]
        for buffer in local:
            buffer.dropped.update(_bits(group.uses[buffer].axes))
        dropped = [len(buffer.dropped) for buffer in local]
        loop.body = _Level([sweep for sweep, _ in members], self.users, self.depth + 1).statements()
        loop.scratch = [buffer for buffer, count in zip(local, dropped, strict=True) if len(buffer.dropped) == count]
        return [*result, loop]

    def cleared(self, sweep: Sweep) -> list[Statement]:
        """Fill the part of the sweep's buffer that the present trip of the outer loops owns, if still to do."""
        if sweep.initial is None:
            return []
        buffer = sweep.store.buffer
        self.users[buffer] = 0  # The fill is out here, so no loop further in has the buffer to itself.
        whole = index_variables("c", buffer.shape)
        indices = tuple(
            own if own in sweep.bound else free for own, free in zip(sweep.store.indices, whole, strict=True)
        )
        variables = [variable for variable in variables_in(indices) if variable not in sweep.bound]
        fill, sweep.initial = (Sweep(variables, Store(buffer, indices, sweep.initial), bound=dict(sweep.bound)), None)
        return _Level([fill], Counter(), self.depth).statements()


def _spills(sweep: Sweep, variable: IndexVariable) -> bool:
    return sweep.store.combine is not None and not sweep.owns(variable) and any(map(sweep.owns, sweep.variables))


def _finished(sweep: Sweep) -> Store:
    values: dict[Symbol, Dim] = dict(sweep.bound.items())
    return sweep.store.rewritten(Rewriter(values))
