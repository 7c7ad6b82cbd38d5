import resource
import shutil
import signal
from pathlib import Path

import pytest

from structprof.cli.main import main
from tests.fuzz import texts
from tests.fuzz.cases import HANG_SECONDS, ISOLATION, watched

_MORE_MEMORY = 512 << 20
_BLOCKED_SECONDS = 120


@pytest.fixture(autouse=True)
def capped(monkeypatch):
    """Runaway memory becomes a MemoryError, and blocking on a pipe a failure."""
    for name, value in ISOLATION.items():
        monkeypatch.setenv(name, value)
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("blocked"))
    signal.alarm(_BLOCKED_SECONDS)

    def cap():
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + _MORE_MEMORY, limits[1]))

    yield cap
    resource.setrlimit(resource.RLIMIT_DATA, limits)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


@pytest.fixture
def outcome(capped, capsys, tmp_path, monkeypatch):
    """Runs a command in the test's folder, under caps, and gives its status and all it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capped()
        with watched(HANG_SECONDS):
            status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(outcome):
    """Gives the one line with which a command is turned down."""

    def run(*words):
        status, _, errors = outcome(*words)
        assert (status, errors.count("\n")) == (2, 1), errors
        return errors

    return run


@pytest.fixture(scope="session")
def first_project(tmp_path_factory):
    return texts.project(tmp_path_factory.mktemp("fuzz") / "project")


@pytest.fixture
def project(first_project, tmp_path):
    """The test's folder gets a copy of its files."""
    shutil.copytree(first_project.folder, tmp_path, dirs_exist_ok=True)
    return first_project
