"""The whole way on real recordings: record, patch, rebuild, and record again."""

import shutil

import pytest

from tests import programs
from tests.support import run, structprof, tool


def false_sharing(report):
    return [one for one in report["findings"] if one["verdict"] == "false-sharing"]


@pytest.mark.parametrize("sample", ["reader_writer.c", "globals.c", "slots.c"])
def test_the_patch_ends_the_false_sharing(tmp_path, sample):
    for name in (sample, "pin.h"):
        shutil.copy(programs.SAMPLES / name, tmp_path)
    run(tool("git"), "init", "-q", tmp_path)
    program = programs.build(tmp_path / sample, tmp_path)
    output = run(program, 1).stdout
    recording, report = programs.record(program)
    assert false_sharing(report)

    patch = structprof("suggest", "-i", recording, "--format", "patch", cwd=tmp_path).stdout
    structprof("c2c", "report", "-i", recording, "-o", "hot.json", cwd=tmp_path)
    program.unlink()
    assert (
        structprof("suggest", "-i", "hot.json", "--format", "patch", cwd=tmp_path).stdout == patch
    )

    run("git", "apply", input=patch, cwd=tmp_path)
    programs.build(tmp_path / sample, tmp_path, "-Wall", "-Werror")
    assert run(program, 1).stdout == output
    assert not false_sharing(programs.record(program)[1])
