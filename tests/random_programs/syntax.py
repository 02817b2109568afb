"""A random program, as lines of Python that mean the same to polyad and to JAX.

Any variable that no line defines is an argument. So every line can be deleted, and every inner function can
stand alone, which is all that shrinking needs.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

NAME = re.compile(r"\bv\d+\b")


class Statement(NamedTuple):
    targets: str
    expression: str
    functions: tuple = ()


class Function(NamedTuple):
    name: str
    parameters: str
    statements: tuple
    returns: str

    def lines(self):
        body = []
        for targets, expression, functions in self.statements:
            body += [line for function in functions for line in function.lines()]
            body.append(f"{targets} = {expression}")
        return [f"def {self.name}({self.parameters}):", *("    " + s for s in [*body, f"return {self.returns}"])]

    def nested(self):
        """This function and all those inside it."""
        inner = [function for statement in self.statements for function in statement.functions]
        return [self, *(found for function in inner for found in function.nested())]

    def free(self):
        binders = [text for f in self.nested() for text in (f.parameters, *(s.targets for s in f.statements))]
        bound = set(NAME.findall(" ".join(binders)))
        return [name for name in dict.fromkeys(NAME.findall("\n".join(self.lines()))) if name not in bound]


class Type(NamedTuple):
    """`dims` is text in the sizes m and n. So is `below`, the bound of an integer that is used as an index."""

    dtype: str
    dims: str
    below: str | None = None

    def __str__(self):
        return f"{self.dtype}[{self.dims}]" + (f" in range({self.below})" if self.below else "")


@dataclass(frozen=True)
class RandomProgram:
    """`sizes` lists the values of m and n at which to run. `single` says that some of it is in float32."""

    seed: int
    main: Function
    types: dict
    sizes: tuple
    single: bool

    @property
    def arguments(self):
        return self.main.free()

    @property
    def source(self):
        """The function `main`. Its first argument is empty, and only brings in the sizes."""
        opening = Statement("m, n, _", "sizes.shape")
        parameters = ", ".join(["sizes", *self.arguments])
        return "\n".join(Function("main", parameters, (opening, *self.main.statements), self.main.returns).lines())

    def __str__(self):
        notes = [f"seed {self.seed}, at {' and '.join(map(str, self.sizes))}"]
        notes += [f"{name}: {self.types[name]}" for name in self.arguments]
        return "".join(f"# {note}\n" for note in notes) + self.source
