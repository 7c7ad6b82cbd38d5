"""Compile each Cython file in place of a module. All other settings are in pyproject.toml."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = [
    Extension(
        source.removesuffix(".pyx").replace("/", "."), [source], extra_compile_args=["-O2", "-g0"]
    )
    for source in sorted(glob("structprof/**/*.pyx", recursive=True))
]
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", language_level=3),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
