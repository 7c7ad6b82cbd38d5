import functools

import pytest

from tests.layout.readers.dwarf.building import build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Builds the test programs once for each way. Tests must not change the result."""
    return functools.cache(lambda way: build(way, tmp_path_factory.mktemp("dwarf")))
