"""Tell which event a record belongs to, and read the fields that the event's attribute selects."""

import struct
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.perfdata._records import decode_samples
from structprof.c2c.perfdata.abi import RECORD_HEADER_SIZE, ByteOrder, Sample
from structprof.c2c.perfdata.attr import Attr
from structprof.c2c.perfdata.header import Header
from structprof.c2c.perfdata.samples import Samples

_BEFORE_ID = Sample.IP | Sample.TID | Sample.TIME | Sample.ADDR
_TRAILER = {
    Sample.TID: "4xi",
    Sample.TIME: "Q",
    Sample.ID: "8x",
    Sample.STREAM_ID: "8x",
    Sample.CPU: "i4x",
    Sample.IDENTIFIER: "8x",
}
_NO_TIME = 2**64 - 1


class Origin(NamedTuple):
    """Where and when a record other than a sample arose."""

    tid: int = -1
    time: int = 0
    cpu: int = -1


def needs_swap(order: ByteOrder) -> bool:
    return (order == "<") != (sys.byteorder == "little")


class RecordDecoder:
    """Like perf, it expects the id of every event's records where the first event has it."""

    def __init__(self, header: Header) -> None:
        self._order = header.order
        self._ids = {0: 0, **header.ids}  # records that perf made up have the id 0
        self._sorted_ids = np.array(sorted(self._ids), np.uint64)
        self._id_events = np.array([event for _, event in sorted(self._ids.items())], np.int32)
        self._layouts = np.array([_layout(attr) for attr in header.attrs], np.uint64).reshape(-1, 6)
        self._trailers = [_trailer(attr, header.order) for attr in header.attrs or [Attr()]]
        self._fields = int(np.bitwise_or.reduce(self._layouts[:, 0]))
        self._id_position, self._id_from_end = _id_positions(header.attrs)

    def samples(self, data: bytes, offsets: NDArray[np.int64]) -> tuple[Samples, int]:
        """The samples at `offsets`, with the event -1 if unreadable; and how many are guests'."""
        samples = Samples.blank(
            len(offsets),
            callers=len(data) // 8 if self._fields & Sample.CALLCHAIN else 0,
            raw=len(data) if self._fields & Sample.RAW else 0,
        )
        guests = decode_samples(
            data,
            offsets,
            needs_swap(self._order),
            self._layouts,
            self._id_position,
            self._sorted_ids,
            self._id_events,
            samples,
        )
        return samples, guests

    def origin(self, record: bytes) -> Origin:
        """Raises struct.error if the record is too short for its trailer."""
        event = 0
        if self._id_from_end:
            (number,) = struct.unpack_from(self._order + "Q", record, -8 * self._id_from_end)
            event = self._ids.get(number, 0)
        layout, names = self._trailers[event]
        if not names:
            return Origin()
        values = layout.unpack(record[RECORD_HEADER_SIZE:][-layout.size :])
        origin = Origin(**dict(zip(names, values, strict=True)))
        return origin._replace(time=0) if origin.time == _NO_TIME else origin


def _layout(attr: Attr) -> tuple[int, ...]:
    return (
        attr.sample_type,
        attr.read_format,
        attr.branch_sample_type,
        attr.sample_regs_user,
        attr.sample_regs_intr,
        attr.sample_period,
    )


def _trailer(attr: Attr, order: ByteOrder) -> tuple[struct.Struct, list[str]]:
    fields = [field for field in _TRAILER if attr.sample_id_all and attr.sample_type & field]
    layout = struct.Struct(order + "".join(_TRAILER[field] for field in fields))
    names = [str(field.name).lower() for field in fields]
    return layout, [name for name in names if name in Origin._fields]


def _id_positions(attrs: list[Attr]) -> tuple[int, int]:
    """In words: from the start of a sample, or -1; and from the end of other records, or 0."""
    fields = attrs[0].sample_type if len(attrs) > 1 else 0
    if fields & Sample.IDENTIFIER:
        position, from_end = 0, 1
    elif fields & Sample.ID:
        position = (fields & _BEFORE_ID).bit_count()
        from_end = 1 + (fields & (Sample.STREAM_ID | Sample.CPU)).bit_count()
    else:
        return -1, 0
    return position, from_end if attrs[0].sample_id_all else 0
