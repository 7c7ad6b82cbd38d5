from collections.abc import Container

def find_accesses(
    records: bytearray, ids: Container[int], access_size: int
) -> list[tuple[int, int, int]]:
    """For each tick in user code: where it starts, where its accesses do, and how many they are."""
