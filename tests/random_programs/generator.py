"""Drawing a whole program: straight lines, loops, branches and transformations, nested in any order."""

import contextlib

from random_programs.indexing import dynamic_update, update
from random_programs.operations import OPERATIONS
from random_programs.writer import LIMIT, Unsuitable, Writer, listed, replaced, require

MOST_DEPTH = 4
# The eager oracle runs loops in Python, which limits their trips, nested ones multiplied.
MOST_TRIPS = 72
UNBOUNDED = 1000.0


class Generator(Writer):
    """With `portable`, it leaves out what JAX cannot do: reverse mode through loops of unknown length.

    `order` limits how deep derivatives nest, since each level triples the code to compile.
    """

    def __init__(self, *settings, portable, order):
        super().__init__(*settings)
        self.portable, self.order, self.in_reverse_mode, self.depth = portable, order, False, 0
        # Each program favours a few operations, so that rare ones meet each other.
        self.weights = {f: weight * self.rng.choice([0, 1, 1, 5]) for f, weight in OPERATIONS.items()}
        self.most_variables = self.rng.choice([15, 25, 25, 45])
        self.nesting = self.rng.choice([0, 0.1, 0.2, 0.35])
        self.stack = self.rng.choices(TRANSFORMATIONS, k=self.rng.choice([0, 0, 1, 1, 1, 2, 2, 3]))

    def write(self):
        """Emit the lines of one function. While transformations are due, a function is just the next one."""
        if self.stack:
            self.stack.pop()(self)
            return
        lines = self.rng.randint(1, 4) if self.depth > 1 and len(self.types) > 15 else self.rng.randint(3, 12)
        while lines and len(self.types) < self.most_variables:
            nests = self.depth < MOST_DEPTH and self.chance(self.nesting)
            choices = NESTED if nests else self.weights
            with contextlib.suppress(Unsuitable):
                self.rng.choices(list(choices), list(choices.values()))[0](self)
                lines -= 1
                continue
            lines -= self.chance(0.1)

    def inner(self, parameters, finish, repeats=1, reverse=False):
        """A function with random lines, whose return `finish` writes."""

        def body():
            self.write()
            return finish()

        require(self.repeats * repeats <= MOST_TRIPS)
        outer = self.depth, self.in_reverse_mode
        self.depth, self.in_reverse_mode = self.depth + 1, self.in_reverse_mode or reverse
        try:
            return self.function(parameters, body, repeats)
        finally:
            self.depth, self.in_reverse_mode = outer

    def outputs(self, kinds="fib", most=3):
        """The values that nothing uses yet, and now and then one that is an input or another output too."""
        defined = " ".join(statement.targets + "," for statement in self.statements).replace(")", ",")
        unused = [x for x in self.visible if not x.uses and x.kind in kinds and f"{x.name}," in defined]
        results = unused[-most:]
        while not results or self.chance(0.2):
            results.append(self.rng.choice(results) if results and self.chance(0.3) else self.pick(kinds))
        return listed(results), results

    def operands(self, kinds="fib"):
        return [self.pick(kinds) for _ in range(self.rng.randint(1, 3))]

    def result(self, x, shape=None, bound=None):
        return self.variable(x.shape if shape is None else shape, x.dtype, bound or x.bound)

    def latest(self, like):
        """The freshest work of this function, as a value of the given type."""
        fresh = self.choose(lambda x: not x.uses and x in self.visible[-6:] and (x.kind == "f") == (like.kind == "f"))
        return self.fit(fresh, like.shape, like.dtype) if fresh else self.obtain(like.shape, like.dtype)

    def carried(self):
        initial = self.operands()
        if self.chance(0.4):
            initial.append(self.obtain(initial[0].shape, initial[0].dtype))
        return initial, list(map(self.like, initial))

    def next_carry(self, carry):
        results = []
        for x in carry:
            twins = [other for other in carry + results if (other.shape, other.dtype) == (x.shape, x.dtype)]
            match self.rng.choice(["new", "new", "mixed", "mixed", "twin", "in place", "in place"]):
                case "twin":
                    results.append(self.rng.choice(twins))
                case "in place" if x.ndim:
                    results.append(self.rng.choice([update, update, dynamic_update])(self, x))
                case "mixed" if x.kind == "f":
                    results.append(self.emit(f"0.6 * {x} + 0.4 * {self.latest(x)}", x.shape, x.dtype))
                case _:
                    results.append(self.latest(x))
        if self.chance(0.3) and (carry[0].shape, carry[0].dtype) == (carry[-1].shape, carry[-1].dtype):
            results[0], results[-1] = results[-1], results[0]
        return listed(results), results

    def sliced(self, anywhere):
        """A size, arrays that have an axis of that size, their axes, and variables for their slices."""
        first = self.pick(rank=1)
        arrays, axes = [first], [self.rng.randrange(first.ndim) * anywhere]
        size = first.shape[axes[0]]
        for _ in range(self.rng.randint(0, 2)):
            shape = self.draw_shape()[:2]
            axes.append(axis := self.rng.randint(0, len(shape)) * anywhere)
            arrays.append(self.obtain((*shape[:axis], size, *shape[axis:]), self.draw_dtype("fib"), new=0.7))
        slices = [self.result(x, replaced(x.shape, axis)) for x, axis in zip(arrays, axes, strict=True)]
        return size, arrays, axes, slices

    def branches(self, count):
        operands = self.operands()
        first, results = self.inner(list(map(self.like, operands)), self.outputs)
        matching = lambda: (listed(map(self.latest, results)), None)
        others = [self.inner(list(map(self.like, operands)), matching)[0] for _ in range(count - 1)]
        results = [self.result(x, bound=max(x.bound, LIMIT)) for x in results]
        return self.rng.sample([first, *others], count), ", ".join(map(str, operands)), results

    def cond(self):
        flag = self.obtain((), "bool")
        (yes, no), operands, results = self.branches(2)
        self.assign(listed(results), f"lax.cond({flag}, {yes.name}, {no.name}, {operands})", results, [yes, no])

    def switch(self):
        number = self.obtain((), "int64")
        cases, operands, results = self.branches(self.rng.choice([1, 2, 3, 3]))
        names = listed(case.name for case in cases)
        self.assign(listed(results), f"lax.switch({number} % 5 - 1, {names}, {operands})", results, cases)

    def scan(self):
        (initial, carry), (size, arrays, _, slices) = self.carried(), self.sliced(anywhere=False)

        def finish():
            returned, _ = self.next_carry(carry)
            text, emitted = self.outputs(most=2) if self.chance(0.7) else ("()", [])
            return f"{returned}, {text}", emitted

        f, emitted = self.inner(carry + slices, finish, self.count(size))
        final, stacked = list(map(self.like, carry)), [self.result(y, (size, *y.shape)) for y in emitted]
        text = f"lambda c, x: {f.name}(*c, *x), {listed(initial)}, {listed(arrays)}, reverse={self.chance(0.4)}"
        self.assign(f"{listed(final)}, {listed(stacked)}", f"lax.scan({text})", final + stacked, [f])

    def loop(self, template, below):
        initial, carry = self.carried()
        counter = self.variable((), "int64", below=below)
        f, _ = self.inner([counter, *carry], lambda: self.next_carry(carry), self.count(below))
        final = list(map(self.like, carry))
        self.assign(listed(final), template.format(f=f.name, initial=listed(initial)[1:-1]), final, [f])

    def fori_loop(self):
        stop = self.draw_size()
        start = self.rng.choice([0, 0, 0, 1])
        self.loop(f"lax.fori_loop({start}, {self.size(stop)}, lambda i, c: {{f}}(i, *c), ({{initial}}))", stop)

    def open_loop(self):
        require(not (self.portable and self.in_reverse_mode))
        stop = f"{self.obtain((), 'int64', new=0.6)} % 5"
        if self.chance(0.4):
            self.loop(f"lax.fori_loop(0, {stop}, lambda i, c: {{f}}(i, *c), ({{initial}}))", 4)
            return
        test = f"c[0] < {stop}"
        if self.chance(0.4):
            test = f"(c[0] < 4) & ((c[0] < {stop}) | (pnp.sum(c[1]) < 0.137))"
        step = "lambda c: (c[0] + 1, *{f}(*c))"
        self.loop(f"lax.while_loop(lambda c: {test}, {step}, (pnp.int64(0), {{initial}}))[1:]", 4)

    def map(self):
        size, arrays, _, slices = self.sliced(anywhere=False)
        f, outputs = self.inner(slices, self.outputs, self.count(size))
        results = [self.result(y, (size, *y.shape)) for y in outputs]
        self.assign(listed(results), f"lax.map(lambda x: {f.name}(*x), {listed(arrays)})", results, [f])

    def vmap(self):
        size, arrays, axes, slices = self.sliced(anywhere=True)
        if self.chance(0.3):
            arrays, axes, slices = ([*arrays, shared := self.pick()], [*axes, None], [*slices, self.result(shared)])
        f, outputs = self.inner(slices, self.outputs, min(self.count(size), MOST_TRIPS // 2))
        places = [self.rng.choice([0, self.rng.randint(0, y.ndim)]) for y in outputs]
        results = [self.result(y, (*y.shape[:k], size, *y.shape[k:])) for y, k in zip(outputs, places, strict=True)]
        self.assign(
            listed(results), f"pa.vmap({f.name}, {listed(axes)}, {listed(places)}){listed(arrays)}", results, [f]
        )

    def call(self, wrapper):
        operands = self.operands()
        f, outputs = self.inner(list(map(self.result, operands)), self.outputs)
        results = list(map(self.result, outputs))
        self.assign(listed(results), f"pa.{wrapper}({f.name}){listed(operands)}", results, [f])

    def jit(self):
        self.call("jit")

    def checkpoint(self):
        self.call("checkpoint")

    def differentiated(self, finish, reverse):
        """A function of floats, and its arguments."""
        primals = self.operands("f")
        parameters = list(map(self.result, primals))
        require(self.order)
        self.order -= 1
        try:
            return primals, *self.inner(parameters, finish, reverse=reverse)
        finally:
            self.order += 1

    def like_each(self, values):
        return listed(self.obtain(x.shape, x.dtype, new=0.7) for x in values)

    def derivatives(self, values):
        return [self.result(x, bound=UNBOUNDED) for x in values]

    def grad(self):
        def total():
            terms = [self.tame(x) for x in self.outputs("f")[1]]
            forms = ["pnp.sum({0})", "pnp.sum({0} * {0})", "pnp.sum(pnp.sin({0}))"]
            dtype = max(x.dtype for x in terms)
            y = self.emit(" + ".join(self.rng.choice(forms).format(x) for x in terms), (), dtype, UNBOUNDED)
            return f"{y}", y

        primals, f, y = self.differentiated(total, reverse=True)
        gradients, arguments = (
            self.derivatives(primals),
            f"({f.name}, {listed(range(len(primals)))}){listed(primals)}",
        )
        if self.chance(0.5):
            self.assign(listed(gradients), f"pa.grad{arguments}", gradients, [f])
        else:
            value = self.result(y)
            self.assign(f"{value}, {listed(gradients)}", f"pa.value_and_grad{arguments}", [value, *gradients], [f])

    def jvp(self):
        primals, f, outputs = self.differentiated(lambda: self.outputs("f"), reverse=False)
        directions = self.like_each(primals)
        values, tangents = list(map(self.result, outputs)), self.derivatives(outputs)
        if self.chance(0.25):
            self.assign(listed(tangents), f"pa.linearize({f.name}, *{listed(primals)})[1]{directions}", tangents, [f])
        else:
            text = f"pa.jvp({f.name}, {listed(primals)}, {directions})"
            self.assign(f"{listed(values)}, {listed(tangents)}", text, values + tangents, [f])

    def vjp(self):
        primals, f, outputs = self.differentiated(lambda: self.outputs("f"), reverse=True)
        text = f"pa.vjp({f.name}, *{listed(primals)})[1]({self.like_each(outputs)})"
        self.assign(listed(results := self.derivatives(primals)), text, results, [f])


G = Generator
TRANSFORMATIONS = [G.jit, G.vmap, G.vmap, G.grad, G.grad, G.grad, G.jvp, G.vjp]
NESTED = {G.cond: 3, G.switch: 1, G.scan: 5, G.fori_loop: 3, G.open_loop: 3, G.map: 2, G.checkpoint: 2}
NESTED |= dict.fromkeys(TRANSFORMATIONS, 1)
