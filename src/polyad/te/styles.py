"""How each piece of a formula is spelled, as plain text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import ClassVar

_GREEK = "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|psi|omega"
_ESCAPES = {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", " ": r"\ ", **{c: "\\" + c for c in "#$%&_{}"}}


def _printable(name: str) -> str:
    """A name on one line, with Python's escapes for what cannot be shown."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def _escaped(name: str) -> str:
    """Maths mode takes some other signs for commands too, such as a raised 2 for a power."""
    name = re.sub("[\u0300-\u036f]", lambda accent: ascii(accent[0])[1:-1], name)  # It would join a brace.
    return "".join(_ESCAPES.get(c, c) if c.isascii() or c.isalpha() else rf"\text{{{c}}}" for c in _printable(name))


class Text:
    """Close to Python. A fixed piece is a pattern for `str.format`."""

    pieces: ClassVar[dict[str, str]] = {
        **{"group": "({})", "times": "*", "power": "{}^{}", "//": "{}//{}", "%": "{}%{}", "iverson": "[{}]"},
        **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "and", "or": "or"},
        **{"not": "not {}", "select": "{1} if {0} else {2}", "inf": "inf", "fraction": "{}/{}", "indent": "    "},
        **{"assign": "{} {}= {}", "ranges": "    for {}", "if": " if {}"},
    }
    fraction_groups = True  # Whether the parts of a fraction may need brackets.

    def piece(self, name: str, *parts: object) -> str:
        return self.pieces[name].format(*parts)

    def name(self, name: str) -> str:
        return _printable(name)

    def words(self, words: str) -> str:
        return words

    def element(self, name: str, indices: Sequence[str]) -> str:
        return f"{name}[{', '.join(indices)}]" if indices else name

    def call(self, function: str, arguments: Sequence[str]) -> str:
        return f"{function}({', '.join(arguments)})"

    def reduction(self, combine: str, term: str, ranges: Sequence[str], condition: str) -> str:
        return f"{combine}({term} for {', '.join(ranges)}{condition and ' if ' + condition})"

    def document(self, lines: Sequence[str]) -> str:
        return "\n".join(lines)


class Latex(Text):
    pieces: ClassVar[dict[str, str]] = {
        **{"group": r"\left({}\right)", "times": r" \, ", "power": "{{{}}}^{{{}}}", "iverson": r"\left[{}\right]"},
        **{"//": r"\left\lfloor {}/{} \right\rfloor", "%": r"{} \bmod {}", "inf": r"\infty", "indent": r"\quad "},
        **{"eq": "=", "ne": r"\ne", "lt": "<", "le": r"\le", "gt": ">", "ge": r"\ge", "and": r"\land", "or": r"\lor"},
        **{"not": r"\lnot {}", "fraction": r"\frac{{{}}}{{{}}}", "ranges": r" \qquad {}", "if": r" \text{{ if }} {}"},
        "select": r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
        "assign": r"{} \mathrel{{{}{{=}}}} {}",
    }
    fraction_groups = False
    _FUNCTIONS: ClassVar = {
        "sqrt": r"\sqrt{{{}}}",
        "abs": r"\left|{}\right|",
        "floor": r"\left\lfloor {} \right\rfloor",
    }

    def name(self, name: str) -> str:
        """Users' names are escaped, so that they stay names."""
        if re.fullmatch(_GREEK, name):
            return "\\" + name + "{}"
        if numbered := re.fullmatch(r"([A-Za-z])([0-9]+)", name):
            return f"{numbered[1]}^{{({numbered[2]})}}"
        return name if len(name) == 1 and name.isalpha() else rf"\mathit{{{_escaped(name)}}}"

    def words(self, words: str) -> str:
        return rf"\text{{{words}}}"

    def element(self, name: str, indices: Sequence[str]) -> str:
        return f"{name}_{{{', '.join(indices)}}}" if indices else name

    def call(self, function: str, arguments: Sequence[str]) -> str:
        if function in self._FUNCTIONS:
            return self._FUNCTIONS[function].format(*arguments)
        return rf"\operatorname{{{_escaped(function)}}}" + self.piece("group", ", ".join(arguments))

    def reduction(self, combine: str, term: str, ranges: Sequence[str], condition: str) -> str:
        sign = "\\" + combine if combine in ("sum", "prod", "max", "min") else rf"\operatorname*{{{combine}}}"
        limits = ", ".join(ranges)
        limits = rf"\substack{{{limits} \\ {condition}}}" if condition else limits
        return f"{sign}_{{{limits}}} {term}"

    def document(self, lines: Sequence[str]) -> str:
        return "\\begin{aligned}\n" + " \\\\\n".join(f"& {line}" for line in lines) + "\n\\end{aligned}"
