from mmap import mmap

class Drain:
    def __init__(self, skipped_pid: int) -> None:
        """The samples of that process are dropped."""
    def add(self, memory: mmap) -> None:
        """A control page and its ring. It cannot be unmapped before `close`."""
    def take(self) -> memoryview:
        """All records so far, those of each ring in their order."""
    def guard(self) -> None:
        """For a thread of its own. It returns at `close`."""
    def close(self) -> None: ...
