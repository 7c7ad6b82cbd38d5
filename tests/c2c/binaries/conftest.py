import pytest

from tests.c2c.record.conftest import _permission  # noqa: F401


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, so that no earlier recording's binaries are in `~/.debug`."""
    (tmp_path / "home/.debug").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("DEBUGINFOD_URLS", "PERF_BUILDID_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"
