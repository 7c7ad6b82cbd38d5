"""The bytes of a file, whether or not it is compressed.

Paths and sizes come from inside binaries and recordings, so neither is trusted.
"""

import io
import os
import stat
from collections.abc import Callable
from typing import Protocol

from structprof.errors import StructprofError
from structprof.layout.binaries._mapped import MappedFile
from structprof.layout.binaries.boot_image import boot_payload

StrPath = str | os.PathLike[str]

# Debug info shrinks up to twentyfold. What claims far more is a bomb, unless it is small anyway.
_MAX_RATIO = 200
_ALWAYS_ALLOWED = 256 << 20
_CHUNK = 1 << 20
_LZ4_MAGIC = b"\x02\x21\x4c\x18"
_LZ4_BLOCK = 8 << 20


class BadFileError(StructprofError):
    """A file cannot be read, or is not what it should be."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.problem = problem


class _Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_file(path: StrPath) -> memoryview:
    """Map a regular file. A compressed one, such as a module or a boot image, is unpacked."""
    path = os.fspath(path)
    data = map_file(path)
    payload = boot_payload(data)
    data = data if payload is None else payload
    for magic, unpack in _PACKERS.items():
        if data[: len(magic)] == magic:
            try:
                unpacked = unpack(data)
            except ValueError as error:
                raise BadFileError(path, f"cannot be decompressed: {error}") from None
            if not unpacked:  # zstandard is silent where its input ends early
                raise BadFileError(path, "cannot be decompressed: it is empty or cut short")
            return unpacked
    if payload is not None:
        raise BadFileError(path, "this boot image is not packed by gzip, xz, zstd or lz4")
    return data


def map_file(path: str) -> memoryview:
    """A regular file as it stands. A FIFO or a device is never opened."""
    try:
        _check_regular(path, os.stat(path))
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            _check_regular(path, status)
            try:
                return memoryview(MappedFile(descriptor, status.st_size))
            except OSError:  # empty, or in sysfs
                return memoryview(file.read(min(status.st_size, _ALWAYS_ALLOWED)) or b"")
    except OSError as error:
        raise BadFileError(path, error.strerror or str(error)) from None
    except ValueError:
        raise BadFileError(path, "not a valid path") from None


def _check_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise BadFileError(path, "is a directory; name a file in it")
    if not stat.S_ISREG(status.st_mode):
        raise BadFileError(path, "not a regular file; save its contents to one first")


def unpack_zlib(data: memoryview) -> memoryview:
    """This and its siblings raise ValueError on bad data."""
    import zlib

    inflater = zlib.decompressobj()
    try:
        unpacked = inflater.decompress(data, _limit(data) + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    _check_growth(len(unpacked), data)
    return memoryview(unpacked)


def unpack_zstd(data: memoryview) -> memoryview:
    import zstandard

    stream = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    return _drain(stream, data, zstandard.ZstdError)


def unpack_xz(data: memoryview) -> memoryview:
    import lzma

    return _drain(lzma.LZMAFile(io.BytesIO(data)), data, lzma.LZMAError)


def _unpack_gzip(data: memoryview) -> memoryview:
    import gzip
    import zlib

    return _drain(gzip.GzipFile(fileobj=io.BytesIO(data)), data, zlib.error)


def _unpack_lz4(data: memoryview) -> memoryview:
    """The legacy format, which Linux uses: blocks that each start with their length."""
    from lz4 import block

    unpacked = bytearray()
    rest = data[len(_LZ4_MAGIC) :]
    while rest:
        end = 4 + int.from_bytes(rest[:4], "little")
        try:
            unpacked += block.decompress(rest[4:end], uncompressed_size=_LZ4_BLOCK)
        except block.LZ4BlockError:
            raise ValueError("an lz4 block is corrupt") from None
        _check_growth(len(unpacked), data)
        rest = rest[end:]
    return memoryview(unpacked).toreadonly()


_PACKERS: dict[bytes, Callable[[memoryview], memoryview]] = {
    b"\xfd7zXZ\0": unpack_xz,
    b"\x28\xb5\x2f\xfd": unpack_zstd,
    b"\x1f\x8b\x08": _unpack_gzip,
    _LZ4_MAGIC: _unpack_lz4,
}


def _drain(stream: _Stream, packed: memoryview, failure: type[Exception]) -> memoryview:
    unpacked = bytearray()
    try:
        while chunk := stream.read(_CHUNK):
            unpacked += chunk
            _check_growth(len(unpacked), packed)
    except (failure, EOFError, OSError) as error:
        raise ValueError(error) from None
    return memoryview(unpacked).toreadonly()


def _limit(packed: memoryview) -> int:
    return max(_ALWAYS_ALLOWED, _MAX_RATIO * len(packed))


def _check_growth(size: int, packed: memoryview) -> None:
    if size > _limit(packed):
        raise ValueError(f"it grows more than {_MAX_RATIO}-fold, which no real binary does")
