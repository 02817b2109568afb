"""`jit(f).lower(...)`: a trace, to be looked at in each form on its way to machine code."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from polyad.absence.programs import to_run
from polyad.backends.registry import MODULES, backend_named
from polyad.compiler import pipeline
from polyad.compiler.flops import flops
from polyad.core.array import describe
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.dispatch.variants import Variant
from polyad.shapes.polynomial import Dim, Symbol


@with_boundaries
class Compiled:
    """A function that is never traced again. It takes the arguments that are not static, at any size it serves."""

    def __init__(self, call: Callable[..., Any], text: Callable[[], str]) -> None:
        self._call, self.as_text = call, text

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)


@with_boundaries
class Lowered:
    """A function traced for some arguments."""

    def __init__(
        self,
        variant: Variant,
        sizes: Mapping[Symbol, Dim],
        compile: Callable[[], Callable[..., Any]],
        export: Callable[..., None],
    ) -> None:
        self._variant, self._sizes, self._compile, self._export = variant, sizes, compile, export

    @property
    def out_info(self) -> Any:
        """The result, with a `ShapeDtypeStruct` for each array."""
        types = self._variant.program.output_types
        return self._variant.result.unflatten(describe(type.with_sizes(self._sizes)) for type in types)

    def cost_analysis(self) -> dict[str, int]:
        """Under "flops", the operations on floats that one call does."""
        block = pipeline.lower(self._variant.program.with_sizes(self._sizes))
        if not isinstance(count := flops(block), int):
            raise NotImplementedError(f"cannot count the arithmetic, which is {count} and so depends on the data")
        return {"flops": count}

    def compile(self) -> Compiled:
        """Generate the code now."""
        return Compiled(self._compile(), lambda: self.as_text("asm"))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        triple: str | None = None,
        cpu: str | None = None,
    ) -> None:
        """Write `path.o` and `path.h`, for C programs and for `polyad.load`. Declared sizes become parameters.

        The C function is called as the path's last part, or `name`. `triple` names another machine, as LLVM does. The
        default `cpu` is the architecture's baseline; "native" or one of LLVM's names allows more.
        """
        self._export(path, name, triple, cpu)

    def as_text(self, dialect: str = "program", *, after: str | None = None) -> str:
        """One of "program", "tensor", "loops", "llvm", "asm" and "stablehlo".

        With "tensor" and "loops", `after` may name the pass to stop at.
        """
        if after is not None and dialect not in ("tensor", "loops"):
            raise ValueError(f'as_text takes `after` only with "tensor" and "loops", not with {dialect!r}')
        if dialect == "program":
            return str(self._variant.program)
        forms = ["program"]
        for backend in map(backend_named, MODULES):
            if dialect in backend.FORMS:
                return backend.text(dialect, to_run(self._variant.program), self._variant.guards, self._sizes, after)
            forms += backend.FORMS
        raise ValueError(f"as_text takes one of {', '.join(map(repr, forms))}, not {dialect!r}")
