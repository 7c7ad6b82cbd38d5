"""Take records from the rings to the file, a round at a time."""

import struct
from dataclasses import dataclass, replace

from structprof.c2c.perfdata import extras
from structprof.c2c.perfdata.abi import AuxFlag, Feature, Misc, Record
from structprof.c2c.perfdata.writer import StoredEvent, Writer
from structprof.c2c.record import running, timer, trace
from structprof.c2c.record._ring import survey
from structprof.c2c.record.collector import Collector
from structprof.c2c.record.features import describe_machine
from structprof.c2c.record.identities import Identities
from structprof.c2c.record.machine import Machine
from structprof.c2c.record.records import Maker, Mapping, trailer_of
from structprof.c2c.record.ticks.decoder import TickDecoder

_FOLLOWED = sum(
    1 << kind for kind in (Record.MMAP2, Record.FORK, Record.COMM, Record.LOST, Record.AUX)
)


@dataclass
class Totals:
    samples: int = 0
    trace_bytes: int = 0
    lost: int = 0  # records that found a ring full
    trace_gaps: int = 0  # times that an AUX ring was full
    unwritten: int = 0  # samples for which the file had no room


class Pipeline:
    """When the file can grow no more, it is kept as it is and later samples are only counted."""

    def __init__(
        self, descriptor: int, backend: str, collector: Collector, machine: Machine
    ) -> None:
        """Raises OSError if not even the start of the file can be written."""
        self.totals = Totals()
        self.write_error: OSError | None = None
        self._collector = collector
        self._machine = machine
        self._identities = Identities(machine)
        self._described: set[int] = set()  # processes whose mappings the file has
        self._side_band_id = collector.ids[-1][0]

        events = list(zip(collector.events, collector.ids, strict=True))
        ticks = {id_ for event, ids in events if timer.is_timer(event.attr) for id_ in ids}
        self._decoder = TickDecoder(ticks) if ticks else None
        stored = [StoredEvent(event.name, timer.stored(event.attr), ids) for event, ids in events]
        self._extras = extras.Extras(backend)
        self._features = describe_machine(machine, collector.events)
        self._writer = Writer(descriptor, stored, self._extras.pack())
        self._write(trace.preamble(collector))

    def describe_kernel(self) -> None:
        self._identities.note_kernel()
        self.add(running.describe_kernel(self._machine.proc, Maker(self._side_band_id)))

    def describe_processes(self, pids: set[int]) -> None:
        self.add(self._describe(dict.fromkeys(sorted(pids), 0)))

    def drain(self) -> None:
        # Traces come second, so that one which a record calls full is emptied before it resumes.
        records = self._collector.drain()
        self.add(records, trace.take(self._collector))

    def add(self, records: bytes, traces: bytes = b"") -> None:
        samples, first_times = self._follow(records)
        # A stranger has entered the cgroup since we began, or was born of one who did.
        strangers = {
            pid: max(time - 1, 0) for pid, time in first_times.items() if pid not in self._described
        }
        introductions = self._describe(strangers)
        self._follow(introductions)
        records = introductions + records

        if self.write_error is None and (records or traces):
            if self._decoder:
                records = self._decoder.rewrite(records)
            try:
                self._write(records + traces)
            except OSError as error:
                self.write_error = error
        if self.write_error is None:
            self.totals.samples += samples
            self.totals.trace_bytes += len(traces)
        else:
            self.totals.unwritten += samples

    def finish(self) -> None:
        self._collector.stop()
        self.drain()
        # The kernel reports a loss only along with the next record that fits.
        unreported = max(self._collector.lost() - self.totals.lost, 0)
        self.totals.lost += unreported
        missing = unreported + self.totals.unwritten
        self._features[extras.FEATURE] = replace(self._extras, finished=True).pack()
        try:
            closing = Maker(self._collector.ids[0][0]).lost(missing) if missing else b""
            self._writer.add_round(closing, self._features, last=True)
        except OSError as error:
            self.write_error = error

    def _write(self, records: bytes) -> None:
        current = replace(self._extras, binaries=dict(self._identities.stamps))
        features = {**self._features, extras.FEATURE: current.pack()}
        if build_ids := self._identities.pack_build_ids():
            features[Feature.BUILD_ID] = build_ids
        self._writer.add_round(records, features)
        self._extras, self._features = current, features

    def _describe(self, times: dict[int, int]) -> bytes:
        """Each process as it is now, dated as given."""
        self._described.update(times)
        return b"".join(
            running.describe_process(self._machine.proc, pid, Maker(self._side_band_id, time))
            for pid, time in times.items()
        )

    def _follow(self, records: bytes) -> tuple[int, dict[int, int]]:
        """Act on the side band. Returns how many samples there are, and each process's first."""
        samples, first_times, others = survey(records, _FOLLOWED)
        others = [
            each for each in others if each[0] != Record.MMAP2 or not each[1] & Misc.MMAP_DATA
        ]
        mappings = []
        full_traces = set()
        for kind, misc, body in sorted(others, key=lambda record: trailer_of(record[2]).time):
            if kind == Record.MMAP2:
                mappings.append(Mapping.unpack(body))
            elif kind == Record.COMM and misc & Misc.COMM_EXEC:
                self._described.add(struct.unpack_from("<i", body)[0])
            elif kind == Record.FORK and not misc & Misc.FORK_EXEC:
                child, parent = struct.unpack_from("<ii", body)
                if parent in self._described:
                    self._described.add(child)
                else:
                    self._described.discard(child)  # the number has been used before
            elif kind == Record.LOST:
                self.totals.lost += struct.unpack_from("<8xQ", body)[0]
            elif kind == Record.AUX and struct.unpack_from("<16xQ", body)[0] & AuxFlag.TRUNCATED:
                self.totals.trace_gaps += 1
                full_traces.add(trailer_of(body).cpu)
        self._identities.note(mappings)
        for cpu in full_traces:
            self._collector.resume_trace(cpu)
        return samples, first_times
