"""What the CPU and CUDA targets share: from LLVM IR to machine code, through the disk cache."""

import functools
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from ubjax.compiler import disk_cache
from ubjax.compiler.lowering import Function
from ubjax.compiler.program import Program

# The emitter has fused, hoisted, unrolled and vectorised already. LLVM's default pipeline takes
# longer, and its code is no faster.
_PASSES = ("always_inliner", "sroa", "simplify_cfg", "instruction_combine", "aggressive_dce")


class Machine(NamedTuple):
    triple: str
    processor: str
    features: str


@functools.cache
def create_target_machine(machine: Machine) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.processor, machine.features, opt=2, reloc="pic", codemodel="small"
    )


def list_strides(program: Program, function: Function) -> list[int]:
    """The bytes from one seed to the next, for each argument of `@run_seeds` after the scratch."""
    shared_count = len(program.shared_types) + len(function.constants)
    return [0] * shared_count + [leaf.size * leaf.dtype.itemsize for leaf in program.state_types]


def compile_module(text: str, machine: Machine, *, as_assembly: bool = False) -> bytes:
    """An object file or assembly. The cache's key is all of the input, so none is ever stale."""

    def build() -> bytes:
        target_machine = create_target_machine(machine)
        module = binding.parse_assembly(text, binding.create_context())
        module.triple = machine.triple
        module.data_layout = str(target_machine.target_data)
        module.verify()
        passes = binding.create_new_module_pass_manager()
        for name in _PASSES:
            getattr(passes, f"add_{name}_pass")()
        options = binding.create_pipeline_tuning_options()
        passes.run(module, binding.create_pass_builder(target_machine, options))
        if as_assembly:
            return target_machine.emit_assembly(module).encode()
        return target_machine.emit_object(module)

    versions = llvmlite.__version__, binding.llvm_version_info
    return disk_cache.get_or_build(f"{versions} {machine} {_PASSES} {as_assembly}\n{text}", build)
