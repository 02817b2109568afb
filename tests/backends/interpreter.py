"""A back end that runs programs on NumPy, one equation at a time."""

import polyad as pa
from polyad.absence.programs import careful
from polyad.backends.devices import Device
from polyad.backends.protocol import Executable
from polyad.core.staging import replay
from polyad.core.values import Concrete
from polyad.shapes.spec import solve

FORMS = ("equations",)


class Interpreter(Device):
    backend = platform = "interpreter"


class Interpreted(Executable):
    generated = 1

    def __init__(self, program):
        self.program = careful(program)

    def run(self, device, values):
        declared = [size for type in self.program.input_types for size in type.shape]
        sizes = solve(declared, [size for value in values for size in value.shape])
        with pa.disable_jit():
            results = replay(self.program, list(values), sizes)
        return [Concrete(x.data, type.weak) for x, type in zip(results, self.program.output_types, strict=True)]


DEVICE = Interpreter()


def devices():
    return [DEVICE]


def compile(program, guards):
    return Interpreted(program)


def place(value, device):
    return value


def text(form, program, guards, sizes, after):
    return " ".join(equation.primitive.name for equation in program.equations)
