"""Whatever a file holds, it gives samples, a warning or one clear error."""

import os
import random
import warnings

import pytest

from structprof.c2c.perfdata.abi import Feature, Record
from structprof.c2c.perfdata.recording import Recording
from structprof.c2c.tables.counters import Counters
from structprof.errors import StructprofError, StructprofWarning
from tests.c2c.perfdata.handmade import read, spe_file, spe_record
from tests.c2c.perfdata.test_formats import compressed, story
from tests.support import shared

ROUNDS = int(os.getenv("STRUCTPROF_FUZZ_ROUNDS", "150"))


@pytest.mark.parametrize("form", ["file", "pipe"])
def test_a_truncated_file_gives_what_it_holds(tmp_path, form):
    made = story()
    data = getattr(made, form)()
    cut = data.index(made.records[42]) + 20  # two records come before the samples
    with pytest.warns(StructprofWarning, match="cut short.* the 40 samples"):
        assert len(read(made.write(tmp_path, data[:cut]))[1]) == 40


def test_a_truncated_file_keeps_its_source(tmp_path):
    for name, source in [("amd-zen4-ibs", "ibs"), ("intel-cfl-c2c", "pebs")]:
        start = shared(f"recordings/memory/{name}.data").read_bytes()[:300_000]
        with pytest.warns(StructprofWarning, match="cut short"):
            assert read(story().write(tmp_path, start))[0].source == source


def test_a_file_whose_recorder_was_killed(tmp_path):
    made = story()
    data = bytearray(made.file())
    data[48:56] = bytes(8)  # perf writes the size of the data last
    del data[data.index(made.records[-1]) + len(made.records[-1]) :]
    with pytest.warns(StructprofWarning, match="unfinished.* the 100 samples"):
        assert len(read(made.write(tmp_path, data))[1]) == 100


def test_a_damaged_feature_or_sample_costs_only_itself(tmp_path):
    made = story().record(Record.SAMPLE, bytes(16)).sample(500, event=9).sample(501)
    made.features[Feature.NUMA_TOPOLOGY] = made.pack("IIQQ", 1, 0, 1, 1) + made.string(
        "0-9999999999"
    )
    with pytest.warns(StructprofWarning) as caught:
        recording, samples = read(made.write(tmp_path))
    first, second = (str(each.message) for each in caught)
    assert "NUMA_TOPOLOGY" in first
    assert second.endswith("skipped: 2")
    assert (len(samples), recording.machine.architecture) == (101, "x86_64")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\x7fELF" + bytes(200), "is not a perf.data"),
        (b"PERFFILE" + bytes(200), "record it again"),
        (story().file()[:150], "header of .* is damaged"),
    ],
    ids=["empty", "elf", "ancient", "header"],
)
def test_what_is_no_recording(tmp_path, data, message):
    with pytest.raises(StructprofError, match=message):
        read(story().write(tmp_path, data))


def test_what_is_no_file(tmp_path):
    for path, message in [("gone", "does not exist"), (".", "directory"), ("/dev/zero", "not a")]:
        with pytest.raises(StructprofError, match=message):
            read(tmp_path / path)


def seed(name):
    made = story(">" if name == "big-endian" else "<")
    if name == "spe":
        made = spe_file(info=(2, 4, 8, 1, 0x1010101010101010, 0, 3, 0x410FD0C0, 8, 256))
        made.side(Record.SWITCH, b"", 1, tid=10)
        made.auxtrace(b"".join(spe_record(time, 64, source=9) for time in range(1, 20)))
    elif name == "zstd":
        made.records = compressed(made, made.records, Record.COMPRESSED2)
    elif name.endswith(".data"):
        return shared(f"recordings/{name}").read_bytes()
    del made.records[12:]
    return made.pipe() if name == "pipe" else made.file()


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 6)):
        # The header and the features are small, and the most intricate.
        at = chance.choice([1, -1]) * chance.randrange(chance.choice([500, 8000, len(data)]))
        at %= len(data)
        patch = chance.choice([bytes(8), b"\xff" * 8, chance.randbytes(8), b"\x01"])
        patch = patch[: chance.choice([1, 2, 4, 8])]
        data[at : at + len(patch)] = patch
    return data[: chance.randrange(len(data))] if chance.random() < 0.1 else data


@pytest.mark.parametrize(
    "name",
    [
        *("plain", "big-endian", "pipe", "zstd", "spe"),
        "memory/intel-cfl-c2c-fixed.data",
        "shapes/pipe-perf6.12.data",
    ],
)
def test_mutations(tmp_path, name):
    chance, data, opened = random.Random(name), seed(name), 0
    warnings.simplefilter("ignore", StructprofWarning)
    for _ in range(ROUNDS):
        (tmp_path / "perf.data").write_bytes(mutated(data, chance))
        try:
            recording = Recording.open(tmp_path / "perf.data")
        except StructprofError:
            continue
        opened += 1
        with recording:
            counters, seen = Counters(recording), 0
            for batch in recording.batches(range(len(recording.events))):
                counters.add(batch)
                recording.machine.core_of(batch.cpu)
                recording.machine.node_of_memory(batch.physical)
                seen += len(batch)
        assert seen == recording.sample_count
    assert opened > ROUNDS // 2
