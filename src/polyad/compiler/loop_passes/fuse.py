"""Fusing by rows: putting the sweeps that share an axis into one loop, and then again inside it.

Sweeps may share a loop when each buffer that one of them writes is, for all of them, indexed by the loop's
variable on the same axis. A sum along the axis can join too, but not its readers. So the forward and
backward passes of a sum over data points become one loop, which after `contract` stores nothing as long as the data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from polyad.compiler.loop_passes.lifetimes import allocated_late
from polyad.compiler.loop_passes.tasks import Opaque, Sweeping, Task
from polyad.compiler.target import Target
from polyad.ir.dependence import are_apart
from polyad.ir.expressions import IndexVariable, index_variable, index_variables, variables_in
from polyad.ir.loops import Allocate, Body, Buffer, For, Kernel, Procedure, Statement, Store, Sweep, inside
from polyad.shapes.polynomial import Shape, estimate, symbols_of

# Tasks are fused this many at a time, which caps a kernel's size and keeps compile time linear.
WINDOW = 200


def fuse(procedure: Procedure, target: Target) -> Procedure:
    def fused(body: Body, results: Collection[Buffer] = ()) -> Body:
        tasks = [
            Sweeping(list(s.variables), s.store, s.initial) if isinstance(s, Sweep) else Opaque(inside(s, fused))
            for s in body
            if not isinstance(s, Allocate)
        ]
        windows = [tasks[start : start + WINDOW] for start in range(0, len(tasks), WINDOW)]
        nests = (statement for window in windows for statement in _Level(window, target, 0).statements())
        return allocated_late([Kernel((s,)) if isinstance(s, For) else s for s in nests], body, results)

    return replace(procedure, body=fused(procedure.body, procedure.results))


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


def _use(sweep: Sweeping, variable: IndexVariable, buffer: Buffer) -> _Use:
    axes = -1
    for indices in sweep.accesses[buffer]:
        axes &= sum(1 << axis for axis, index in enumerate(indices) if index is variable)
    written = buffer is sweep.store.buffer
    # A sweep that clears its slab first cannot let others add to that slab early.
    commutes = written and len(sweep.accesses[buffer]) == 1 and not (sweep.initial and sweep.owns(variable))
    if written and sweep.initial and not sweep.owns(variable):
        axes = 0
    return _Use(axes, written, sweep.store.combine if commutes else None, 1)


def _serial(sweep: Sweeping, variable: IndexVariable) -> bool:
    if sweep.store.combine is not None or sweep.is_pointwise:
        return False
    return not are_apart(sweep.accesses[sweep.store.buffer], variable, sweep.variables)


def _choices(sweep: Sweeping) -> list[IndexVariable]:
    """The variables that may get the next loop. Overwrites keep their order."""
    ordered = [variable for variable in sweep.variables if _serial(sweep, variable)]
    return [variable for variable in sweep.variables if variable not in ordered[1:]]


def _footprint(sweep: Sweeping, indices: Shape) -> float:
    """How many elements one of the sweep's accesses has yet to range over."""
    symbols = symbols_of(*indices)
    return estimate(*(variable.extent for variable in sweep.variables if variable in symbols))


@dataclass
class _Group:
    variables: dict[int, IndexVariable]
    uses: dict[Buffer, _Use]
    members: int = 0
    ancestors: int = 0
    descendants: int = 0


class _Level:
    """Sorts tasks into loops at one depth. Sets of tasks are bit masks."""

    def __init__(self, tasks: Sequence[Task], target: Target, depth: int) -> None:
        self.tasks, self.target, self.depth = tasks, target, depth
        # Arrays of more elements than these are taken not to stay in the first and the second level of cache.
        self.large, self.huge = target.first_cache_bytes // 16, target.second_cache_bytes // 8
        self.sweeps = {k: task for k, task in enumerate(tasks) if isinstance(task, Sweeping) and task.variables}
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
        leaders = (k for k in range(len(self.tasks)) if k in groups or k not in grouped)
        units = {k: groups[k].members if k in groups else 1 << k for k in leaders}
        result: list[Statement] = []
        done = 0
        while units:  # In the order of the program, as far as the groups allow.
            k = next(k for k, members in units.items() if not self.ancestors[k] & ~members & ~done)
            done |= units.pop(k)
            task = self.tasks[k]
            if k in groups:
                result += self.loop(groups[k])
            else:
                result += self.cleared(task) + [task.finished()] if isinstance(task, Sweeping) else [task.statement]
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

    def leads(self, sweep: Sweeping, variable: IndexVariable, indices: Shape) -> bool:
        """Whether a loop over the variable goes through a large array in the order of its memory."""
        moving = [symbols for index in indices if not (symbols := symbols_of(index)).isdisjoint(sweep.variables)]
        return bool(moving) and variable in moving[0] and _footprint(sweep, indices) > self.large

    def gain(self, group: _Group) -> float:
        """The elements that this loop keeps close at hand or streams in order, less those that it fetches again."""
        sizes: dict[Buffer, float] = {}
        wasted: dict[Buffer, float] = {}
        for k, variable in group.variables.items():
            sweep = self.sweeps[k]
            for buffer, (indices, *_) in sweep.accesses.items():
                use = group.uses[buffer]
                if (use.written and use.sweeps > 1 and use.axes) or self.leads(sweep, variable, indices):
                    sizes[buffer] = _footprint(sweep, indices)
                elif (footprint := _footprint(sweep, indices)) > self.huge and not symbols_of(*buffer.shape):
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
        self, sweep: Sweeping, variable: IndexVariable, uses: dict[Buffer, _Use], members: Container[int]
    ) -> Iterator[tuple[int, IndexVariable]]:
        """The sweeps that it would pay to have in the same loop, each with its variable."""
        for buffer, (indices, *_) in sweep.accesses.items():
            large = _footprint(sweep, indices) > self.large
            for axis in _bits(uses[buffer].axes):
                for k in self.touching[buffer]:
                    if k in members or (other := self.sweeps.get(k)) is None:
                        continue
                    theirs = other.accesses[buffer][0][axis]
                    if not isinstance(theirs, IndexVariable) or theirs not in other.variables:
                        continue
                    if theirs.extent != variable.extent or _serial(other, theirs):
                        continue
                    related = buffer in (sweep.store.buffer, other.store.buffer) or self.leads(sweep, variable, indices)
                    # A sum whose terms come from outer loops cannot keep its total in a register.
                    if related and (large or not (other.spills(theirs) or sweep.spills(variable))):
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
        members = [(task, v) for k, v in sorted(group.variables.items()) if isinstance(task := self.tasks[k], Sweeping)]
        shared = index_variable(f"k{self.depth}", members[0][1].extent)
        result: list[Statement] = []
        for sweep, variable in members:
            if not sweep.owns(variable):
                result += self.cleared(sweep)
            sweep.variables.remove(variable)
            sweep.bound[variable] = shared
        body = _Level([sweep for sweep, _ in members], self.target, self.depth + 1).statements()
        return [*result, For(shared, tuple(body))]

    def cleared(self, sweep: Sweeping) -> list[Statement]:
        """Fill the part of the sweep's buffer that the present trip of the outer loops owns, if still to do."""
        if sweep.initial is None:
            return []
        buffer = sweep.store.buffer
        pairs = zip(sweep.store.indices, index_variables("c", buffer.shape), strict=True)
        indices = tuple(own if own in sweep.bound else free for own, free in pairs)
        variables = [variable for variable in variables_in(indices) if variable not in sweep.bound]
        fill = Sweeping(variables, Store(buffer, indices, sweep.initial), bound=dict(sweep.bound))
        sweep.initial = None
        return _Level([fill], self.target, self.depth).statements()
