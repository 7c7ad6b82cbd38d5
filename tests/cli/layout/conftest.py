from pathlib import Path

import pytest

from tests.support import run, tool


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    library = tmp_path_factory.mktemp("cases") / "cases.so"
    source = Path(__file__).with_name("cases.c")
    run(tool("gcc"), "-g", "-shared", "-fPIC", "-nostdlib", source, "-o", library)
    return library
