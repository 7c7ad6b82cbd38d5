"""Finding the very file that a running process has mapped, even if it was deleted or replaced."""

import os
import stat
from pathlib import Path


def find_mapped(
    process: Path, path: str, extent: range, inode: int, began: int
) -> tuple[str, os.stat_result] | None:
    """`process` is its folder in /proc. `began` is when the recording did, in nanoseconds."""
    as_process_sees = f"{process}/root{path}"
    exact = f"{process}/map_files/{extent.start:x}-{extent.stop:x}"
    for place in (as_process_sees, path, exact, f"{process}/exe"):
        try:
            status = os.stat(place)
        except OSError:
            continue
        # Overlay file systems renumber inodes, or only mark their upper bits. But a file that
        # has lain untouched since before we began is the one that was mapped.
        same_inode = (status.st_ino ^ inode) & 0xFFFFFFFF == 0
        untouched = place == as_process_sees and status.st_ctime_ns < began
        if stat.S_ISREG(status.st_mode) and (same_inode or untouched):
            return place, status
    return None
