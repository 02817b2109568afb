"""This machine as a `Target`, and LLVM's road from text to object code."""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from polyad.compiler.target import Target
from polyad.threads import process_lock

# Held round each use of LLVM, so that a fork never finds LLVM's own locks taken.
lock = process_lock()
_idle: dict[Target, list[Any]] = defaultdict(list)


@functools.cache
def llvm() -> Any:
    """llvmlite's binding, imported when code is first needed."""
    import llvmlite.binding as binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    if binding.get_process_triple().startswith("x86"):
        # In LLVM 22 this pass aborts on a plain load that was once a masked one.
        binding.set_option("polyad", "-x86-disable-avoid-SFB")
    return binding


def prepared(text: str, target: Target) -> Callable[[], bytes]:
    """A function that gives the object code. It leaves Python only once, so another thread can run it at full speed.

    llvmlite has one lock for all of LLVM. A module with its own context and machine needs none, so that is not taken.
    """
    machine = _take_machine(target)
    module, library = _prepared(text, target, machine), llvm().ffi.lib

    def emit() -> bytes:
        with llvm().ffi.OutputString() as error:
            if not (buffer := library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)):
                raise RuntimeError(str(error))
        _idle[target].append(machine)
        code = ctypes.string_at(library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer))
        library.LLVMPY_DisposeMemoryBuffer(buffer)
        return code

    return emit


def object_code(text: str, target: Target) -> bytes:
    with lock:
        return prepared(text, target)()


def assembly(text: str, target: Target) -> str:
    with lock:
        machine = _take_machine(target)
        return str(machine.emit_assembly(_prepared(text, target, machine)))


def _prepared(text: str, target: Target, machine: Any) -> Any:
    """The module with its variables in registers.

    Where vector stores in one basic block fill a variable out of order, LLVM 22's SROA joins their values before some
    exist, and the code generator aborts. So if the result is invalid, each such store gets a block of its own.
    """
    try:
        return _in_registers(text, target, machine)
    except RuntimeError:
        labels = (f"br label %apart{k}\napart{k}:\n" for k in itertools.count())
        return _in_registers(re.sub(r"(?m)^(?=  store <)", lambda _: next(labels), text), target, machine)


def _in_registers(text: str, target: Target, machine: Any) -> Any:
    binding = llvm()
    # A context of its own, so that its types and constants are freed with the module.
    module = binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()  # Invalid text would otherwise compile silently.
    _passes().run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    module.verify()
    return module


@functools.cache
def _passes() -> Any:
    """Made once, since llvmlite never frees one."""
    passes = llvm().create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    return passes


def _take_machine(target: Target) -> Any:
    """One that no other thread is using."""
    if _idle[target]:
        return _idle[target].pop()
    family = llvm().Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, opt=2, reloc="pic", codemodel="small")


@functools.cache
def host() -> Target:
    with lock:
        binding = llvm()
        features = binding.get_host_cpu_features().flatten()
        return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
