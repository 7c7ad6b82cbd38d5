"""Compile each .pyx, each .py whose C types a .pxd declares, and the libraries to preload.

All other settings are in pyproject.toml.
"""

import os
import platform
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Just below where the kernel puts programs: a range that is empty, and that sanitizers allow.
PRELOAD_ADDRESSES = {"x86_64": 0x5500_0000_0000, "aarch64": 0xAAAA_0000_0000}


class Build(build_ext):
    """Otherwise an editable install uses one CPU, and a folder that the next build cannot reuse."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        if self.inplace:
            self.build_lib, self.build_temp = "build/in-place/lib", "build/in-place/temp"


def extension(source: str) -> Extension:
    name = os.path.splitext(source)[0].replace("/", ".")
    return Extension(name, [source], extra_compile_args=["-O2", "-g0"])


def library(folder: str) -> Extension:
    """A plain shared library, which has a module's name only so that it can be found."""
    folder = folder.removesuffix("/")
    compiling = ["-O2", "-g0", "-std=gnu11", "-Wall", "-Wextra", "-D_GNU_SOURCE"]
    compiling += ["-fvisibility=hidden", "-fasynchronous-unwind-tables"]
    # Whatever CFLAGS say: it stands in for parts of the C library, and runs inside any program.
    compiling += ["-fno-builtin", "-fno-sanitize=all", "-fno-lto"]
    compiling += ["-U_FORTIFY_SOURCE", "-U_FILE_OFFSET_BITS"]
    # It names no C library, and so takes whichever the program has.
    linking = ["-fno-sanitize=all", "-nodefaultlibs", "-lgcc_eh", "-lgcc", "-Wl,-z,now,--build-id"]
    if folder.endswith("/libstructprof"):
        # At an address of its own, it displaces none of the program's mappings.
        linking += [f"-Wl,-z,initfirst,-Ttext-segment={PRELOAD_ADDRESSES[platform.machine()]:#x}"]
        linking += ["-Wl,--wrap=_Unwind_Find_FDE"]  # see stacks.c
        linking += ["-Wl,-z,separate-code"]  # symbols.c makes its symbols writable, but no code
    return Extension(
        folder.replace("/", "."),
        sorted(glob(f"{folder}/*.c")),
        depends=glob(f"{folder}/*.h"),
        extra_compile_args=compiling,
        extra_link_args=linking,
    )


sources = sorted(glob("structprof/**/*.pyx", recursive=True))
modules = sorted(glob("structprof/**/*.py", recursive=True))
sources += [path for path in modules if os.path.exists(path.removesuffix(".py") + ".pxd")]
extensions = cythonize(list(map(extension, sources)), build_dir="build/cython", language_level=3)
if platform.system() == "Linux" and platform.machine() in PRELOAD_ADDRESSES:
    extensions += map(library, sorted(glob("structprof/**/libstructprof*/", recursive=True)))
setup(ext_modules=extensions, cmdclass={"build_ext": Build})
