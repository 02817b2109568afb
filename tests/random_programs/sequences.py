"""Random sequences of calls of one transformed function, with changes to the Python around it in between.

A case is a script: a model, a function of it, a stack of transformations, and steps. Each call is compared with the
plain function on NumPy, for which `vmap` is a loop and a derivative is a finite difference.
"""

import copy
import dataclasses
import functools
import math
import random
from typing import NamedTuple

import numpy as np
from sampling import assert_near

import polyad as pa
from random_programs.shrink import attempt

SMALL, LARGE, BATCH = 3, 8_300, 2  # The large arrays have just over 64 KiB, from where they are read in place.

SCRIPT = """\
import types
import polyad.numpy as pnp
from polyad import sparse

def closures(small, large, view, handle):
    @dataclasses.dataclass(eq=False)
    class Model:
        w: np.ndarray
        big: np.ndarray
        parts: dict
        gain: float = 2
        power: int = 2

        def linear(self, x):
            return self.gain * x[0] + (self.w * x[1]).sum()

        def cubic(self, x):
            return self.gain * x[0] ** 3

        def method(self, x, layers, setup, **options):
            return compute(x, layers, setup, self, **options)

    def compute(x, layers, setup, model, **options):
        total = np.sin(x).sum()
{terms}
        return {result}

    def rebind(array):
        nonlocal small
        small = array

    inner = types.SimpleNamespace(shift=0.5, v=fresh(SMALL))
    model = Model(fresh(SMALL), fresh(LARGE), dict(a=[fresh(SMALL), 1.5], b=(inner,)))
    model.rhs, model.steps = {rhs}, dict(a=2.0, b=3.0)
    model.parent = {parent}
    return model, rebind, {function}

TABLE, HUGE, BOX = fresh(SMALL), fresh(LARGE), dict(rows=[fresh(SMALL)])
small, large, base, handle = fresh(SMALL), fresh(LARGE), fresh(2 * SMALL), pnp.asarray(fresh(SMALL))
model, rebind, plain = closures(small, large, base[::2], handle)
x, setup = fresh({batch}3), {holder}(2)
layers, options = dict(a=0.5, b=2.0, c=3.0), dict(p=fresh({batch}), q=fresh({batch}))
f, expected = {stack}, {oracle}
call = lambda: compare(f, expected, x, layers, setup, {model}**options)
"""

# How the function comes by the model.
ROLES = {
    "argument": "compute",
    "static": "compute",
    "self": "model.method",
    "partial": "functools.partial(Model.method, model)",
    "closure": "lambda x, layers, setup, **options: compute(x, layers, setup, model, **options)",
}
# Arrays, by their names inside the function and in the steps.
HELD = {name: name for name in ("model.w", "model.big", "model.parts['a'][0]", "model.parts['b'][0].v")}
AROUND = {name: name for name in ("TABLE", "HUGE", "BOX['rows'][0]", "small", "large", "handle")} | {"view": "base"}
READS = "({} * x[0]).sum()", "{}.sum() * x[1]", "{}[1] * x[0]", "({}[1:] * x[1]).sum()", "np.sqrt({}).sum() * x[0]"
WRITES = "{0}[...] = fresh({0}.size)", "{0}[1] += 1", "{0}[2] += 1", "for p in [{0}]: p += pnp.ones(p.size)"
# Terms, and the steps that change them.
FIELDS = {
    "model.gain * x[0]": ["model.gain = {number}"],
    "(x**model.power).sum()": ["model.power = {count}"],
    "model.parts['a'][1] * x[1]": ["model.parts['a'][1] = {number}", "model.parts['a'] = [fresh(SMALL), {number}]"],
    "model.parts['b'][0].shift * x[0]": ["model.parts['b'][0].shift = {number}"],
    "chain(model.steps, x[0])": ["model.steps = rotated(model.steps)", "model.steps['a'] = model.steps.pop('a')"],
    "model.rhs(x)": ["model.rhs = model.cubic", "model.rhs = model.linear", "model.gain = {number}", "model.w[0] += 1"],
}
ARGUMENTS = {
    "chain(layers, x[1])": ["layers = rotated(layers)", "layers['b'] = {number}"],
    "chain(options, x[0])": ["options = rotated(options)"],
    "len(repr(unpack(setup))) * x[0]": ["setup = {holder}({one})"],
    "accumulated(x)": [],
    "smallest(x)": [],
    "x[1:].sum() / x.shape[0]": [],
}
# These need the value of a size, which a declared one does not have.
PINNING = "called_back(x)", "x.sum() / len(x)", "x[0] * (2 if type(x.shape[0]) is int else 3)"


@pa.tree_util.register_dataclass
@dataclasses.dataclass
class Tagged:
    total: object
    tag: object = dataclasses.field(metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Frozen:
    tag: object


HOLDERS = "Frozen", "(lambda k: (Frozen((k,)),))", "(lambda k: k)"
IN_A_NODE = "(lambda k: Tagged(None, (k,)))"


def unpack(setup):
    return unpack(setup[0]) if type(setup) is tuple else unpack(setup.tag) if hasattr(setup, "tag") else setup


def rotated(entries):
    first, *rest = entries.items()
    return dict([*rest, first])


def chain(scales, value):
    for scale in scales.values():
        value = scale * value + scale * scale * value**2 / 50
    return value


def add_to(total, term):
    total += term


def accumulated(x):
    total = 0 * x
    add_to(total, x * x)
    return total.sum()


def smallest(x):
    y = -x
    y.sort()
    return y[0]


def called_back(x):
    return x[0] * pa.pure_callback(lambda one: one / x.shape[0], pa.ShapeDtypeStruct((), "float64"), np.ones(()))


def numbers(result):
    if isinstance(result, Tagged):
        return np.asarray(result.total) * int(result.tag)
    if hasattr(result, "gain"):
        return np.stack([result.gain, result.w[..., 1], result.parts["b"][0].v[..., 1]], -1)
    return result.toarray()[0] if hasattr(result, "toarray") else np.asarray(result)


def looped(f):
    def each(x, *rest, **options):
        return [numbers(f(x[k], *rest, **{name: v[k] for name, v in options.items()})) for k in range(BATCH)]

    return each


def slopes(moved, count, step=1e-4):
    """`moved(d)` is the function at a displacement `d`."""
    difference = lambda d: numbers(moved(d)) - numbers(moved(-d))
    return [(8 * difference(d) - difference(2 * d)) / (12 * step) for d in step * np.eye(count)]


def by_x(f):
    return lambda x, *rest, **options: slopes(lambda d: f(x + d, *rest, **options), len(x))


def by_model(f):
    def gradient(x, layers, setup, model, **options):
        def moved(d):
            other = copy.deepcopy(model)
            other.gain += d[0]
            other.w[1] += d[1]
            other.parts["b"][0].v[1] += d[2]
            return f(x, layers, setup, other, **options)

        return slopes(moved, 3)

    return gradient


def compare(f, expected, *args, **options):
    # The second call takes the fast path. A finite difference of a sum of 8,000 terms is good to about 1e-7.
    found = [numbers(f(*args, **options)) for _ in range(2)]
    assert_near(found, [numbers(expected(*args, **options))] * 2, rtol=1e-9, of_largest=1e-9, terms=100)


def apart(rng, *shape):
    """Numbers near 1, with no two so close that a finite difference would step over a kink of `sort`."""
    count = math.prod(shape)
    return np.array(0.5 + (rng.permutation(count).reshape(shape) + rng.uniform(0, 0.5, shape)) / count)


class Case(NamedTuple):
    seed: int
    blanks: dict
    terms: tuple
    steps: tuple

    def __str__(self):
        terms = "\n".join(f"        total = total + {term}" for term in self.terms)
        return SCRIPT.format(terms=terms, **self.blanks) + "\n".join(self.steps)

    def run(self):
        names = {
            "fresh": functools.partial(apart, np.random.default_rng(self.seed)),
            "__name__": "sequence",
            "__file__": "sequence.py",
        }
        exec(compile(str(self), "<sequence>", "exec", dont_inherit=True), globals() | names)


def draw_stack(rng, role):
    """The names of the transformations, innermost first. At least one of them keeps its traces."""
    stack = rng.choices(["jit", "jit", "checkpoint", "partial"], k=rng.randrange(3))
    extras = ["vmap"] * (rng.random() < 0.3)
    derivative = rng.choice(["", "", "grad", "grad", "sparse", *["by model"] * 4 * (role == "argument")])
    if derivative == "sparse" and role != "static":
        return [*stack, "sparse"]
    extras = [derivative] * (derivative in ("grad", "by model")) + extras
    stack.insert(rng.randint(0, len(stack)), "jit")
    places = sorted(rng.randint(0, len(stack)) for _ in extras)
    for place, name in reversed(list(zip(places, extras, strict=True))):
        stack.insert(place, name)
    return stack


def write_stack(rng, stack, role, static, may_declare):
    """The transformed function and its oracle."""
    f, oracle, spec = "plain", "plain", "(n,)"
    for name in stack:
        if name == "jit":
            shapes = rng.choice([None, None, "static", *[(spec,)] * 3 * may_declare])
            f = f"pa.jit({f}, static_argnums={static}, shapes={shapes!r})"
        elif name == "checkpoint":
            f = f"pa.checkpoint({f}, static_argnums={static})"
        elif name == "partial":
            f = f"functools.partial({f})"
        elif name == "vmap":
            axes = (0, None, None, None)[: 3 + (role in ("argument", "static"))]
            f, oracle, spec = f"pa.vmap({f}, {axes})", f"looped({oracle})", "(_, n)"
        elif name == "by model":
            f, oracle = f"pa.grad({f}, 3)", f"by_model({oracle})"
        else:
            f, oracle = f"{'pa.grad' if name == 'grad' else 'sparse.jacobian'}({f})", f"by_x({oracle})"
    return f, oracle


def draw_terms(rng, role, may_declare):
    """Each term, with the steps that change it."""
    terms = {}
    for name, outside in rng.sample(sorted((HELD | AROUND).items()), rng.randint(1, 3)):
        size = "LARGE" if name in ("model.big", "HUGE", "large") else "SMALL"
        steps = [write.format(outside) for write in WRITES]
        if name == "small":
            steps.append("rebind(small := fresh(SMALL))")
        elif name not in ("large", "view", "handle"):
            steps.append(f"{name} = fresh({size} + {{count}})")
        reads = rng.sample(READS, rng.randint(1, 2))
        terms |= {read.format(name): steps for read in reads}
    # The Python values that a function merely closes over are read once.
    terms |= {term: FIELDS[term] * (role != "closure") for term in rng.sample(sorted(FIELDS), 2)}
    terms |= {term: ARGUMENTS[term] for term in rng.sample(sorted(ARGUMENTS), 3)}
    return terms | ({} if may_declare or rng.random() < 0.3 else {rng.choice(PINNING): []})


def draw(seed):
    rng = random.Random(seed)
    role, may_declare = rng.choice(sorted(ROLES)), rng.random() < 0.4
    stack = draw_stack(rng, role)
    holder = IN_A_NODE if "sparse" in stack or rng.random() < 0.2 else rng.choice(HOLDERS)
    static = (2,) * (holder != IN_A_NODE) + (3,) * (role == "static")
    f, oracle = write_stack(rng, stack, role, static, may_declare)
    terms, batch = draw_terms(rng, role, may_declare), "BATCH, " * ("vmap" in stack)
    may_tag = not may_declare and {"grad", "by model", "sparse"}.isdisjoint(stack)
    blanks = {
        "result": "Tagged(total, x.shape[0])" if may_tag and rng.random() < 0.5 else "total",
        "rhs": rng.choice(["model.linear", "functools.partial(Model.linear, model)", "lambda x: model.linear(x)"]),
        "parent": "types.SimpleNamespace(child=model)" if role != "argument" and rng.random() < 0.5 else None,
        "model": "model, " * (role in ("argument", "static")),
    }
    if "by model" in stack:  # The oracle copies the model, and `deepcopy` leaves a closure as it is.
        blanks["rhs"] = "model.linear"
    blanks |= {"function": ROLES[role], "batch": batch, "holder": holder, "stack": f, "oracle": oracle}
    changes = [*filter(None, terms.values()), *[[f"x = fresh({batch}{{size}})"]] * 3]
    steps = ["call()"]
    for _ in range(rng.randint(6, 12)):
        values = {"number": rng.choice([0.25, 1.5, 3.0, 3]), "count": rng.randint(1, 3), "size": rng.randint(2, 7)}
        steps.append(rng.choice(rng.choice(changes)).format(**values, holder=holder, one=rng.choice([1, 1.0, True])))
        steps += ["call()"] * (rng.random() < 0.8)
    return Case(seed, blanks, tuple(terms), (*steps, "call()"))


def shrunk(case, kind):
    """Drop steps and terms for as long as it fails in the same way."""
    for part in "steps", "terms", "steps":
        for k in reversed(range(len(getattr(case, part)))):
            smaller = case._replace(**{part: getattr(case, part)[:k] + getattr(case, part)[k + 1 :]})
            if (failure := attempt(Case.run, smaller)) and failure.kind == kind:
                case = smaller
    return case


def check_sequence(seed):
    if failure := attempt(Case.run, case := draw(seed)):
        case = shrunk(case, failure.kind)
        try:
            case.run()
        except Exception as error:
            error.add_note(f"Seed {seed}, with the names of random_programs/sequences.py:\n\n{case}")
            raise
        raise AssertionError(f"seed {seed} failed only once:\n{failure.details}")
