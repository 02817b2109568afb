"""`jax.example_libraries.optimizers`.

An optimiser is three functions: `init(params)`, `update(step, gradients, state)` and `get_params(state)`. Each here is
written for one array, whose state begins with that array, and `optimizer` extends it to trees.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad import tree
from polyad.tree_util import register_pytree_node, tree_leaves
from polyad.trees import Structure

__all__ = [
    "InitFn", "JoinPoint", "Optimizer", "OptimizerState", "Params", "ParamsFn", "Schedule", "State", "Step", "UpdateFn",
    "Updates", "adagrad", "adam", "adamax", "clip_grads", "constant", "exponential_decay", "inverse_time_decay",
    "l2_norm", "make_schedule", "momentum", "nesterov", "optimizer", "pack_optimizer_state", "piecewise_constant",
    "polynomial_decay", "rmsprop", "rmsprop_momentum", "sgd", "sm3", "unpack_optimizer_state",
]  # fmt: skip


class OptimizerState(NamedTuple):
    """For each parameter, the leaves of its state. As a tree, it has only those."""

    packed_state: tuple[list[Any], ...]
    tree_def: Structure
    subtree_defs: tuple[Structure, ...]


register_pytree_node(
    OptimizerState, lambda state: (state[:1], state[1:]), lambda static, packed: OptimizerState(*packed, *static)
)

Params = Any
State = Any
Updates = Any
Step = int
Schedule = Callable[[Any], Any]
InitFn = Callable[[Params], OptimizerState]
UpdateFn = Callable[[Any, Updates, OptimizerState], OptimizerState]
ParamsFn = Callable[[OptimizerState], Params]
_Functions = tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]


class Optimizer(NamedTuple):
    init_fn: InitFn
    update_fn: UpdateFn
    params_fn: ParamsFn


@dataclass(eq=False)
class JoinPoint:
    """The state of one parameter, as a leaf."""

    subtree: Any


def _packed(structure: Structure, states: Iterable[State]) -> OptimizerState:
    parts = [tree.flatten(state) for state in states]
    return OptimizerState(tuple(leaves for leaves, _ in parts), structure, tuple(part for _, part in parts))


def _states(state: OptimizerState) -> list[State]:
    return list(map(tree.unflatten, state.subtree_defs, state.packed_state))


def unpack_optimizer_state(opt_state: OptimizerState) -> Any:
    """A tree like the parameters, of a `JoinPoint` each."""
    return tree.unflatten(opt_state.tree_def, list(map(JoinPoint, _states(opt_state))))


def pack_optimizer_state(marked_pytree: Any) -> OptimizerState:
    points, structure = tree.flatten(marked_pytree, lambda x: isinstance(x, JoinPoint))
    return _packed(structure, (point.subtree for point in points))


def optimizer(opt_maker: Callable[..., _Functions]) -> Callable[..., Optimizer]:
    """Decorate what makes an optimiser of one array, so that it makes an optimiser of trees."""

    @functools.wraps(opt_maker)
    def make(*args: Any, **kwargs: Any) -> Optimizer:
        init_one, update_one, get_one = opt_maker(*args, **kwargs)

        def init(params: Params) -> OptimizerState:
            leaves, structure = tree.flatten(params)
            return _packed(structure, map(init_one, leaves))

        def update(i: Any, grad_tree: Updates, opt_state: OptimizerState) -> OptimizerState:
            gradients, structure = tree.flatten(grad_tree)
            if structure != opt_state.tree_def:
                raise TypeError(f"the gradients are {structure}, but the parameters are {opt_state.tree_def}")
            new = _packed(opt_state.tree_def, map(functools.partial(update_one, i), gradients, _states(opt_state)))
            if new.subtree_defs != opt_state.subtree_defs:
                raise TypeError(f"the update turned states like {opt_state.subtree_defs} into {new.subtree_defs}")
            return new

        def get_params(opt_state: OptimizerState) -> Params:
            return tree.unflatten(opt_state.tree_def, list(map(get_one, _states(opt_state))))

        return Optimizer(init, update, get_params)

    return make


def _with_moments(count: int, step_size: Any, update: Callable[..., tuple[Any, ...]]) -> _Functions:
    """An optimiser whose state is the array and `count` more like it, which start at zero."""
    schedule = make_schedule(step_size)
    return (
        lambda x: (x, *(pnp.zeros_like(x) for _ in range(count))),
        lambda i, g, state: update(i, schedule(i), g, *state),
        lambda state: state[0],
    )


def _blend(old: Any, new: Any, kept: Any) -> Any:
    return kept * old + (1 - kept) * new


def _over_root(g: Any, squares: Any) -> Any:
    return g * pnp.where(squares > 0, 1 / pnp.sqrt(squares), 0)


def _unbiased(mean: Any, decay: Any, i: Any) -> Any:
    return mean / (1 - pnp.asarray(decay, mean.dtype) ** (i + 1))


@optimizer
def sgd(step_size: Any) -> _Functions:
    """Gradient descent. Here and below, `step_size` is a number, or a function of the step's number."""
    rate = make_schedule(step_size)
    return lambda x: x, lambda i, g, x: x - rate(i) * g, lambda x: x


@optimizer
def momentum(step_size: Any, mass: Any) -> _Functions:
    """Descent along a decaying sum of the gradients."""

    def update(i: Any, rate: Any, g: Any, x: Any, velocity: Any) -> tuple[Any, ...]:
        velocity = mass * velocity + g
        return x - rate * velocity, velocity

    return _with_moments(1, step_size, update)


@optimizer
def nesterov(step_size: Any, mass: Any) -> _Functions:
    """`momentum` that looks one step ahead."""

    def update(i: Any, rate: Any, g: Any, x: Any, velocity: Any) -> tuple[Any, ...]:
        velocity = mass * velocity + g
        return x - rate * (mass * velocity + g), velocity

    return _with_moments(1, step_size, update)


@optimizer
def adagrad(step_size: Any, momentum: Any = 0.9) -> _Functions:
    """Divides each gradient by the root of the sum of its squares so far."""

    def update(i: Any, rate: Any, g: Any, x: Any, squares: Any, mean: Any) -> tuple[Any, ...]:
        squares = squares + g * g
        mean = _blend(mean, _over_root(g, squares), momentum)
        return x - rate * mean, squares, mean

    return _with_moments(2, step_size, update)


@optimizer
def rmsprop(step_size: Any, gamma: Any = 0.9, eps: Any = 1e-8) -> _Functions:
    """Divides each gradient by the root of a moving mean of its squares."""

    def update(i: Any, rate: Any, g: Any, x: Any, squares: Any) -> tuple[Any, ...]:
        squares = _blend(squares, g * g, gamma)
        return x - rate * g / pnp.sqrt(squares + eps), squares

    return _with_moments(1, step_size, update)


@optimizer
def rmsprop_momentum(step_size: Any, gamma: Any = 0.9, eps: Any = 1e-8, momentum: Any = 0.9) -> _Functions:
    """Moves by a decaying sum of the steps of `rmsprop`."""

    def update(i: Any, rate: Any, g: Any, x: Any, squares: Any, velocity: Any) -> tuple[Any, ...]:
        squares = _blend(squares, g * g, gamma)
        velocity = momentum * velocity + rate * g / pnp.sqrt(squares + eps)
        return x - velocity, squares, velocity

    return _with_moments(2, step_size, update)


@optimizer
def adam(step_size: Any, b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8) -> _Functions:
    """Divides a moving mean of the gradients by the root of one of their squares."""

    def update(i: Any, rate: Any, g: Any, x: Any, mean: Any, squares: Any) -> tuple[Any, ...]:
        mean, squares = _blend(mean, g, b1), _blend(squares, g * g, b2)
        return x - rate * _unbiased(mean, b1, i) / (pnp.sqrt(_unbiased(squares, b2, i)) + eps), mean, squares

    return _with_moments(2, step_size, update)


@optimizer
def adamax(step_size: Any, b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8) -> _Functions:
    """`adam`, with a decaying maximum for its divisor."""

    def update(i: Any, rate: Any, g: Any, x: Any, mean: Any, peak: Any) -> tuple[Any, ...]:
        mean, peak = _blend(mean, g, b1), pnp.maximum(b2 * peak, pnp.abs(g))
        return x - rate * _unbiased(mean, b1, i) / (peak + eps), mean, peak

    return _with_moments(2, step_size, update)


@optimizer
def sm3(step_size: Any, momentum: Any = 0.9) -> _Functions:
    """`adagrad` that keeps only the largest sum of squares in each slice along each axis."""
    rate = make_schedule(step_size)

    def others(x: Any) -> list[tuple[int, ...]]:
        axes = range(pnp.ndim(x))
        return [tuple(k for k in axes if k != axis) for axis in axes] or [()]

    def init(x: Any) -> State:
        zeros = pnp.zeros_like(x)
        return x, zeros, [zeros.sum(axes) for axes in others(x)]

    def update(i: Any, g: Any, state: State) -> State:
        x, mean, bounds = state
        squares = functools.reduce(pnp.minimum, map(pnp.expand_dims, bounds, others(x))) + g * g
        mean = _blend(mean, _over_root(g, squares), momentum)
        return x - rate(i) * mean, mean, [squares.max(axes) for axes in others(x)]

    return init, update, lambda state: state[0]


def constant(step_size: Any) -> Schedule:
    return lambda _: step_size


def exponential_decay(step_size: Any, decay_steps: Any, decay_rate: Any) -> Schedule:
    return lambda i: step_size * decay_rate ** (i / decay_steps)


def inverse_time_decay(step_size: Any, decay_steps: Any, decay_rate: Any, staircase: bool = False) -> Schedule:
    return lambda i: step_size / (1 + decay_rate * (pnp.floor(i / decay_steps) if staircase else i / decay_steps))


def polynomial_decay(step_size: Any, decay_steps: Any, final_step_size: Any, power: Any = 1.0) -> Schedule:
    def schedule(i: Any) -> Any:
        left = 1 - pnp.minimum(i, decay_steps) / decay_steps
        return final_step_size + (step_size - final_step_size) * left**power

    return schedule


def piecewise_constant(boundaries: Sequence[Any], values: Sequence[Any]) -> Schedule:
    """Each value holds up to its boundary, and on it."""
    ends, levels = pnp.asarray(boundaries), pnp.asarray(values)
    if ends.ndim != 1 or levels.shape != (ends.size + 1,):
        raise ValueError(f"give one value more than boundaries, not shapes {levels.shape} and {ends.shape}")
    return lambda i: levels[pnp.sum(i > ends)]


def make_schedule(scalar_or_schedule: Any) -> Schedule:
    if callable(scalar_or_schedule):
        return scalar_or_schedule  # type: ignore[no-any-return]
    if pnp.ndim(scalar_or_schedule):
        raise TypeError(f"a step size is a scalar or a function, but has shape {pnp.shape(scalar_or_schedule)}")
    return constant(scalar_or_schedule)


def l2_norm(tree: Any) -> Any:
    return pnp.sqrt(sum(pnp.vdot(x, x) for x in tree_leaves(tree)))


def clip_grads(grad_tree: Any, max_norm: Any) -> Any:
    """Shrink the tree, if need be, to this `l2_norm`."""
    norm = l2_norm(grad_tree)
    return tree.map(lambda g: pnp.where(norm < max_norm, g, g * (max_norm / norm)), grad_tree)
