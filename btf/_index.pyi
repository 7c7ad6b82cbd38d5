from array import array

from structprof.btf.kinds import Shape

def index(
    words: array[int], strings: bytes, shapes: dict[int, Shape], strict_from: int
) -> tuple[array[int], bytes]: ...
