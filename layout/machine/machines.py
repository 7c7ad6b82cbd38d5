"""The architectures whose code can be read."""

from functools import cache

from structprof.layout.machine.instruction import Machine


@cache
def machine_for(architecture: str) -> Machine | None:
    if architecture == "x86_64":
        from structprof.layout.machine.x86 import X86

        return X86()
    if architecture == "aarch64":
        from structprof.layout.machine.arm64 import Arm64

        return Arm64()
    return None
