"""One module from a program and all of the run time that it reaches. Only chosen names are public."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from polyad.backends.cpu.export import standalone
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import Type
from polyad.backends.cpu.runtime.catalogue import part_for
from polyad.compiler.target import Target

_NAME = re.compile(r"@([-\w$.]+)")


class Linked(NamedTuple):
    """LLVM text, and the routines of BLAS and LAPACK that it calls: their symbols, and our names for them."""

    text: str
    routines: dict[str, str]


class _Linker:
    def __init__(self, modules: Mapping[str, Module], target: Target) -> None:
        self.modules, self.target = dict(modules), target
        self.routines: dict[str, str] = {}

    def home(self, key: str, name: str) -> tuple[str | None, str]:
        """The module that defines what this one calls `name`, and the name there. With none, it is from outside."""
        module, (prefix, _, rest) = self.modules[key], name.partition(".")
        if name in module.functions or name in module.globals:
            return key, name
        if prefix in standalone.MODULES:
            self.modules[prefix] = self.modules.get(prefix) or standalone.MODULES[prefix]()
        if prefix in self.modules and rest:
            return prefix, rest
        if part := part_for(name, self.target):
            if part.key not in self.modules:
                self.modules[part.key] = part.define()
                if prefix == "fourier":
                    standalone.keep_tables_for_one_call(self.modules[part.key], Type("f", int(name[-2:])))
            return part.key, part.function
        if prefix in ("blas", "lapack"):
            self.routines[f"{rest}_"] = name
            return None, f"{rest}_"
        return None, name


def linked(modules: Mapping[str, Module], main: str, public: Collection[str], target: Target) -> Linked:
    """A module calls another's functions as `key.name`. The `public` names are among those of the `main` one."""
    linker, texts = _Linker(modules, target), dict[str, str]()
    waiting = [(main, name) for name in public]

    def symbol(key: str, name: str) -> str:
        home, there = linker.home(key, name)
        return there if home is None or (home == main and there in public) else f"{home}.{there}"

    for key, name in waiting:
        if (own := symbol(key, name)) in texts:
            continue
        home, there = linker.home(key, name)
        module = linker.modules[home or key]
        if home is None:
            texts[own] = module.declarations[name].replace(f"@{name}(", f"@{own}(")
            continue
        linkage = "" if own in public else "internal "
        if there in module.functions:
            text = str(module.functions[there]).replace("define ", f"define {linkage}", 1)
        else:
            text = module.globals[there].replace(" = ", f" = {linkage}", 1)
        used = dict.fromkeys(_NAME.findall(text))
        waiting += [(home, other) for other in used]
        symbols = {other: symbol(home, other) for other in used}
        texts[own] = _NAME.sub(lambda match, symbols=symbols: f"@{symbols[match[1]]}", text)  # type: ignore[misc]
    return Linked("\n".join(texts.values()), linker.routines)
