"""A profile, from a saved one or from a recording."""

from collections.abc import Iterable

from structprof.c2c.profile.files import is_profile, read_profile
from structprof.c2c.profile.model import Profile
from structprof.layout.binaries.search import DebugSearch


def load_profile(
    path: str, binaries: Iterable[str] = (), search: DebugSearch | None = None
) -> Profile:
    """`binaries` are files to name accesses by, where the recorded paths no longer hold them."""
    if is_profile(path):
        return read_profile(path)
    # A saved profile needs none of these, nor the time that NumPy takes to load.
    from structprof.c2c.analysis import analyse
    from structprof.c2c.binaries import Binaries
    from structprof.c2c.perfdata.recording import Recording
    from structprof.c2c.resolve.resolver import Resolver

    with Recording.open(path) as recording:
        recording.require_memory_samples()
        return analyse(Resolver(recording, Binaries(recording, search, binaries)))
