"""The instructions that Numba's code generator may use. Any other would abort the process."""

import numba
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features

_GIVEN_NAME = getattr(numba.config, "CPU_NAME", None)
_GIVEN_FEATURES = getattr(numba.config, "CPU_FEATURES", None)
FEATURES = (get_host_cpu_features() if _GIVEN_FEATURES is None else _GIVEN_FEATURES).split(",")
_DOT_PRODUCT = """
define i32 @product(<16 x i8> %first, <16 x i8> %second) {
  %left = sext <16 x i8> %first to <16 x i32>
  %right = sext <16 x i8> %second to <16 x i32>
  %products = mul <16 x i32> %left, %right
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


def has_arm_dot_product() -> bool:
    """On ARM, the processor's name implies features that LLVM does not list, so this asks what it would emit."""
    triple = binding.get_process_triple()
    if not triple.startswith(("aarch64", "arm64")):
        return False
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name = binding.get_host_cpu_name() if _GIVEN_NAME is None else _GIVEN_NAME
    machine = binding.Target.from_triple(triple).create_target_machine(name, ",".join(FEATURES))
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_DOT_PRODUCT))
