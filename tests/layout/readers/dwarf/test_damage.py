"""Corrupt, cyclic and missing debug info."""

import os
import random
import struct
import warnings

import pytest

from structprof.errors import StructprofError, StructprofWarning
from structprof.layout.binaries.elf import ElfFile
from structprof.layout.model import VOID, underlying
from structprof.layout.readers.dwarf import _walk
from structprof.layout.readers.dwarf.constants import At, Tag
from structprof.layout.readers.dwarf.errors import DwarfError
from structprof.layout.readers.dwarf.reader import Dwarf
from tests.layout.readers.dwarf.building import (
    IN_PARTS,
    PLAIN,
    PROGRAMS,
    Way,
    build,
    dwarf_of,
    only,
)
from tests.support import refusal, run, structprof, tool

SPLIT = Way("gcc", "-g -gsplit-dwarf")
CLASSES = PROGRAMS.parent / "cases" / "virtual_bases.cpp"


def patched(path, offset, data, into):
    """A copy with some bytes of `.debug_info` replaced."""
    contents = bytearray(path.read_bytes())
    start = ElfFile.open(path).header(".debug_info").offset + offset
    contents[start : start + len(data)] = data
    into.write_bytes(contents)
    return into


def retyped(path, die, target, into):
    """A copy in which the DIE's type is `target`. Both are in the first unit."""
    old = die.reference(At.TYPE).offset.to_bytes(4, "little")
    at = bytes(ElfFile.open(path).section(".debug_info")).index(old, die.offset + 1)
    return patched(path, at, target.offset.to_bytes(4, "little"), into)


def top_level(path, name):
    dies = next(dwarf_of(path).units()).root.children()
    return only(die for die in dies if die.name == name and die.tag != Tag.VARIABLE)


@pytest.mark.parametrize(
    ("offset", "data", "cause"),
    [(4, b"\x63", "its version is 99"), (12, b"\x7f", "unknown abbreviation")],
)
def test_one_bad_unit_is_reported_and_the_rest_print(built, tmp_path, offset, data, cause):
    done = structprof("layout", patched(built(PLAIN), offset, data, tmp_path / "bad.so"))
    assert cause in only(done.stderr.splitlines())
    assert "struct hidden {" in done.stdout
    assert "struct holder {" not in done.stdout


def test_a_file_with_no_readable_unit_is_refused(built, tmp_path):
    bad = patched(built(PLAIN), 0, b"\xff\xff\xff\x7f", tmp_path / "bad.so")
    assert "runs past the end of its section" in refusal("layout", bad)


def test_a_missing_dwo_is_named(tmp_path):
    library = build(SPLIT, tmp_path)
    (tmp_path / "first.dwo").unlink()
    done = structprof("layout", library)
    assert "first.dwo" in only(done.stderr.splitlines())
    assert "struct hidden {" in done.stdout

    for split in tmp_path.glob("*.dwo"):
        split.unlink()
    assert "first.dwo, which is missing" in refusal("layout", library)


def test_a_dwo_of_another_build_is_not_used(tmp_path):
    source = tmp_path / "a.c"
    source.write_text("struct old { int n; } a;")
    library = build(SPLIT, tmp_path, [source]).rename(tmp_path / "old.so")
    source.write_text("struct new { long n; } a;")
    build(SPLIT, tmp_path, [source])
    assert "from another build" in refusal("layout", library)


def test_a_missing_dwz_file_is_named(tmp_path):
    library = build(Way("gcc", "-g", "dwz"), tmp_path)
    (tmp_path / "common.debug").unlink()
    assert "common.debug, which is missing" in refusal("layout", library)


def test_a_struct_that_holds_itself_is_left_out(built, tmp_path):
    holder = top_level(built(PLAIN), "holder")
    bad = retyped(built(PLAIN), holder.children()[0], holder, tmp_path / "bad.so")
    done = structprof("layout", "-E", bad)
    assert "a type contains itself" in only(done.stderr.splitlines())
    assert "struct point {" in done.stdout


def test_a_typedef_of_itself_has_no_size(built, tmp_path):
    marker = top_level(built(PLAIN), "marker")
    bad = retyped(built(PLAIN), marker, marker, tmp_path / "bad.so")
    die = top_level(bad, "marker")
    typedef = dwarf_of(bad).type_at(die)
    assert (typedef.size, typedef.align, underlying(typedef)) == (None, None, VOID)


def test_overlapping_abbreviations_are_not_parsed_without_end(tmp_path):
    """Each unit's table starts one entry further into the same long one."""
    count, entry = 200, bytes([1, Tag.COMPILE_UNIT, 0, 0, 0])
    units = [struct.pack("<IHIBB", 8, 4, n * len(entry), 8, 1) for n in range(count)]
    (tmp_path / "info").write_bytes(b"".join(units))
    (tmp_path / "abbrev").write_bytes(entry * count)
    run(tool("gcc"), "-c", "-x", "c", os.devnull, "-o", "bad.o", cwd=tmp_path)
    added = ["--add-section=.debug_info=info", "--add-section=.debug_abbrev=abbrev"]
    run(tool("objcopy"), *added, "bad.o", cwd=tmp_path)
    assert "the tables in .debug_abbrev overlap" in refusal("layout", tmp_path / "bad.o")


def read_everything(elf):
    """Only whole-file calls and those on DIEs may raise. A type that was handed out never does."""
    dwarf = Dwarf(elf)
    for unit in dwarf.every_unit(lambda error: None):
        try:
            for die in _walk.functions(unit) + _walk.variables(unit):
                dwarf.declared(die), dwarf.type_of(die), die.qualified_name, die.get(At.LOCATION)
            dwarf.lines(unit).find(0x1000)
        except DwarfError:
            pass
    try:
        waiting = [*dwarf.types.records(), *dwarf.types.functions()]
        list(dwarf.types.names())
    except StructprofError:
        return 0
    seen = set()
    while waiting:
        if (type_ := waiting.pop()) not in seen:
            seen.add(type_)
            type_.size, type_.align, type_.declared, type_.enumerators, type_.typedef_name  # noqa: B018
            waiting += [part.type for part in (*type_.members, *type_.parameters)]
            waiting += [type_.target, type_.owner]
    return len(seen)


def mutations(path, count, seed):
    original = path.read_bytes()
    sections = [s for s in ElfFile.open(path).sections if s.name.startswith(".debug_") and s.size]
    chance = random.Random(seed)
    for _ in range(count):
        data = bytearray(original)
        for section in chance.choices(sections, [s.size**0.5 for s in sections], k=3):
            at = section.offset + chance.randrange(section.size)
            data[at] = chance.choice([0, 0x7F, 0x80, 0xFF, data[at] ^ 1, chance.randrange(256)])
        yield ElfFile(memoryview(bytes(data)), str(path))


@pytest.mark.parametrize(
    "way",
    [Way("gcc", "-gdwarf-2"), Way("clang", "-gdwarf-5 -O2"), IN_PARTS[0], IN_PARTS[6]],
    ids=str,
)
def test_random_damage_never_escapes_as_another_error(tmp_path, way):
    library = build(way, tmp_path, [PROGRAMS / "first.c", PROGRAMS / "scopes.cpp", CLASSES])
    path = tmp_path / "lib.so.dwp" if way.then == "dwp" else library
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StructprofWarning)
        counts = [read_everything(elf) for elf in mutations(path, 150, seed=1)]
    assert caught
    assert max(counts) > 50
