"""Compile each .pyx, and each .py whose C types are declared in a .pxd beside it.

All other settings are in pyproject.toml.
"""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup


def extension(source: str) -> Extension:
    name = os.path.splitext(source)[0].replace("/", ".")
    return Extension(name, [source], extra_compile_args=["-O2", "-g0"])


sources = sorted(glob("structprof/**/*.pyx", recursive=True))
modules = sorted(glob("structprof/**/*.py", recursive=True))
sources += [path for path in modules if os.path.exists(path.removesuffix(".py") + ".pxd")]
setup(
    ext_modules=cythonize(
        list(map(extension, sources)), build_dir="build/cython", language_level=3
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
