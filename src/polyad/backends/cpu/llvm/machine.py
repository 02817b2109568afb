"""The machine that we generate code for, and LLVM's road from text to object code."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from polyad.threads import process_lock

# Held round each use of LLVM, so that a fork never finds LLVM's own locks taken.
lock = process_lock()


@functools.cache
def llvm() -> Any:
    """llvmlite's binding, imported when code is first needed."""
    import llvmlite.binding as binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @property
    def register_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16

    def object_code(self, text: str) -> bytes:
        with lock:
            return bytes(_machine(self).emit_object(self._prepare(text)))

    def assembly(self, text: str) -> str:
        with lock:
            return str(_machine(self).emit_assembly(self._prepare(text)))

    def _prepare(self, text: str) -> Any:
        binding, machine = llvm(), _machine(self)
        # A context of its own, so that its types and constants are freed with the module.
        module = binding.parse_assembly(text, binding.create_context())
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        module.verify()  # Invalid text would otherwise compile silently.
        _passes().run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
        return module


@functools.cache
def _passes() -> Any:
    """Made once, since llvmlite never frees one."""
    passes = llvm().create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    return passes


@functools.cache
def _machine(target: Target) -> Any:
    family = llvm().Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, opt=2, reloc="pic", codemodel="small")


@functools.cache
def host() -> Target:
    with lock:
        binding = llvm()
        features = binding.get_host_cpu_features().flatten()
        return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
