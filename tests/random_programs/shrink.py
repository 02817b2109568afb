"""Making a failing program as small as it can be while it still fails in the same way."""

import re
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from random_programs.syntax import NAME


class Failure(NamedTuple):
    """`kind` is the exception and the function that raised it, which tells one bug from another."""

    kind: str
    details: str


def attempt(check, program):
    """The failure of a check, or None if it passes."""
    try:
        check(program)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.name}"
        return Failure(
            re.sub(r"<seed \d+>.*", "the program", kind), "".join(traceback.format_exception(error, limit=-6))
        )
    return None


def renamed(function, old, new):
    change = lambda text: re.sub(rf"\b{old}\b", new, text)
    statements = tuple(
        s._replace(expression=change(s.expression), functions=tuple(renamed(f, old, new) for f in s.functions))
        for s in function.statements
    )
    return function._replace(statements=statements, returns=change(function.returns))


def without_dead_lines(function):
    live, kept = set(NAME.findall(function.returns)), []
    for statement in reversed(function.statements):
        if live.intersection(NAME.findall(statement.targets)):
            kept.append(statement._replace(functions=tuple(map(without_dead_lines, statement.functions))))
            live.update(NAME.findall(statement.expression), *(f.free() for f in kept[-1].functions))
    return function._replace(statements=tuple(reversed(kept)))


def with_one_line_less(function, types):
    """Each way to drop a line: its results become arguments, or an operand of the same type stands in."""
    lines = function.statements
    for k in reversed(range(len(lines))):
        shorter = function._replace(statements=lines[:k] + lines[k + 1 :])
        yield shorter
        for target in NAME.findall(lines[k].targets):
            for operand in dict.fromkeys(NAME.findall(lines[k].expression)):
                if types[operand] == types[target]:
                    yield renamed(shorter, target, operand)
    for k, line in enumerate(lines):
        for position, inner in enumerate(line.functions):
            for smaller in with_one_line_less(inner, types):
                functions = (*line.functions[:position], smaller, *line.functions[position + 1 :])
                yield function._replace(statements=(*lines[:k], line._replace(functions=functions), *lines[k + 1 :]))


def candidates(program):
    main = program.main
    if len(program.sizes) > 1:
        yield from (replace(program, sizes=(sizes,)) for sizes in program.sizes)
    functions = [without_dead_lines(main), *(inner._replace(parameters="") for inner in main.nested()[:0:-1])]
    returned = NAME.findall(main.returns)
    choices = [[name] for statement in main.statements for name in NAME.findall(statement.targets)]
    choices += [returned[:k] + returned[k + 1 :] for k in range(len(returned))]
    functions += [without_dead_lines(main._replace(returns=", ".join(names))) for names in choices if names]
    functions += map(without_dead_lines, with_one_line_less(main, program.types))
    functions += with_one_line_less(main, program.types)
    yield from (replace(program, main=function) for function in dict.fromkeys(functions))


def weight(program):
    return len(program.main.lines()), len(NAME.findall(program.main.returns)), len(program.sizes)


def shrink(program, failure, run, seconds):
    """A smaller program and its failure. `run` gives the failure of a program, or None."""
    deadline, position, progress = time.monotonic() + seconds, 0, False
    while time.monotonic() < deadline:
        options = [option for option in candidates(program) if weight(option) < weight(program)]
        if position >= len(options):
            if not progress:
                break
            position, progress = 0, False
        elif (found := run(options[position])) and found.kind == failure.kind:
            program, failure, progress = options[position], found, True
        else:
            position += 1
    return program, failure
