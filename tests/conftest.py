from functools import cache
from typing import NamedTuple

import pytest

from tests import programs


class Recorded(NamedTuple):
    program: object
    recording: object
    report: dict


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Gives a program of samples/ with its recording and report. Each is recorded only once."""

    @cache
    def record(name, *flags):
        program = programs.build(f"{name}.c", tmp_path_factory.mktemp(name), *flags)
        return Recorded(program, *programs.record(program))

    return record
