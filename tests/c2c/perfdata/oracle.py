"""perf, as the judge of what a recording holds."""

import os
import shutil

from tests.support import lacking, run, tool


def perf(command, path, *options):
    """The output of a perf command such as "c2c report" on a recording."""
    program = os.getenv("STRUCTPROF_TEST_PERF") or tool("perf")
    done = run(program, *command.split(), "-f", "-i", path, *options, status=None, errors="replace")
    if done.returncode and program == shutil.which("perf"):
        lacking("a perf of version 6.3 or later, in STRUCTPROF_TEST_PERF")
    assert done.returncode == 0, done.stderr
    return done.stdout
