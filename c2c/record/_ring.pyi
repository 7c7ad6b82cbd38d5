from mmap import mmap

def load_acquire(page: mmap, offset: int) -> int:
    """Read a word; no later access moves before this."""

def store_release(page: mmap, offset: int, value: int) -> None:
    """Write a word; no earlier access moves after this."""

def kernel_samples(records: bytes | memoryview) -> bytes: ...
def survey(
    records: bytes | memoryview, wanted: int
) -> tuple[int, dict[int, int], list[tuple[int, int, bytes]]]:
    """Count the samples, find the time of each process's first, and pick out other records.

    Those are given as type, misc and body, where the type's bit is set in `wanted`.
    """
