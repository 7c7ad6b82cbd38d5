"""Compile a few lines of source, for their debug info."""

from tests.support import run, tool

_COMPILERS = {
    ".c": ["gcc", "-g", "-c", "-fno-eliminate-unused-debug-types"],
    ".cpp": ["g++", "-g", "-c", "-std=c++20"],
    ".rs": ["rustc", "-g", "--crate-type=lib", "--emit=obj", "-Awarnings"],
}


def compiled(source, text, *flags):
    """Write `text` to the path `source`, and return the path of its object file."""
    source.write_text(text)
    compiler, *usual = _COMPILERS[source.suffix]
    run(tool(compiler), *usual, *flags, source, "-o", source.with_suffix(".o"))
    return source.with_suffix(".o")
