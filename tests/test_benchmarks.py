"""The agreement check must be able to fail."""

import os
import sys

import pytest

from tests.support import ROOT, run, tool

SOURCE = """
struct mixed {
    char tag;
    unsigned low : 3, high : 9;
    union { long whole; struct { short left, right; }; };
    struct { int x; } named[2];
    int (*call)(int);
} mixed;
"""


@pytest.mark.parametrize(
    ("edit", "status"), [("", 0), ("s/size: 32/size: 33/", 1), ("s/ 10 / 11 /", 1)]
)
def test_agreement_with_pahole(tmp_path, edit, status):
    run(tool("gcc"), "-g", "-c", "-x", "c", "-", "-o", tmp_path / "mixed.o", input=SOURCE)
    edited = tmp_path / "pahole"
    edited.write_text(f'#!/bin/sh\n{tool("pahole")} "$@" | sed "{edit}"\n')
    edited.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    check = [sys.executable, ROOT / "benchmarks/agreement.py", tmp_path / "mixed.o"]
    done = run(*check, env=environment, status=status)
    assert f"agree on {1 - status} of 1 names" in done.stdout
