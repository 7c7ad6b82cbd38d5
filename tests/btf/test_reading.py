"""BTF of every form, read through the model."""

import gzip

import pytest

import structprof
from structprof.btf.kinds import BtfKind
from tests.btf.writer import Writer
from tests.support import refusal, run, shared, tool

SOURCE = """
enum small { MINUS = -2, PLUS = 3 };
typedef struct { int v; } first, second;
struct all {
    char c;
    unsigned low:3, high:20;
    const volatile long long wide;
    double real;
    enum small small;
    union later *declared;
    int __attribute__((btf_type_tag("user"))) *tagged __attribute__((btf_decl_tag("note")));
    short grid[6];
    union { first one; second two; };
    int (*call)(struct all *, ...);
} all;
"""


def shape(record):
    members = record.members
    return record.size, [
        (m.name, m.bit_offset, m.bit_size, structprof.type_name(m.type)) for m in members
    ]


@pytest.mark.parametrize("target", ["bpfel", "bpfeb"])
def test_btf_says_what_dwarf_says(tmp_path, target):
    file, raw = tmp_path / "all.o", tmp_path / "all.btf"
    run(tool("clang"), "-target", target, "-g", "-c", "-xc", "-", "-o", file, input=SOURCE)
    run(tool("llvm-objcopy"), f"--dump-section=.BTF={raw}", file, tmp_path / "unused.o")
    expected = shape(structprof.find_type(structprof.open_types(file, ["dwarf"]), "all"))
    for types in structprof.open_types(file, ["btf"]), structprof.open_types(raw):
        assert types.big_endian == (target == "bpfeb")
        assert shape(structprof.find_type(types, "all")) == expected
        assert {"first", "second"} <= {record.typedef_name for record in types.records()}
        assert [(v.name, v.section, v.size) for v in types.variables()] == [
            ("all", ".bss", expected[0])
        ]


@pytest.mark.parametrize("order", "<>")
def test_enums_of_each_sign_and_width(tmp_path, order):
    btf, ones = Writer(order), 0xFFFFFFFF
    btf.add(BtfKind.ENUM, "u32", 4, items=[("A", ones)])
    btf.add(BtfKind.ENUM, "s32", 4, items=[("A", ones)], flag=1)
    btf.add(BtfKind.ENUM64, "u64", 8, items=[("A", 1, ones)])
    btf.add(BtfKind.ENUM64, "s64", 8, items=[("A", 0, ones)], flag=1)
    types = structprof.open_types(btf.save(tmp_path / "btf"))
    values = [types.find(name)[0].enumerators[0][1] for name in ("u32", "s32", "u64", "s64")]
    assert values == [ones, -1, (ones << 32) + 1, -(1 << 32)]


def test_bitfields_as_old_kernels_wrote_them(tmp_path):
    btf = Writer()
    narrow = btf.add(BtfKind.TYPEDEF, "u32", btf.integer("unsigned", 4, bits=3, first_bit=1))
    btf.struct("old", 4, ("flags", narrow, 8))
    (member,) = structprof.open_types(btf.save(tmp_path / "btf")).find("old")[0].members
    assert (member.is_bitfield, member.bit_offset, member.bit_size) == (True, 9, 3)


def test_a_pointer_is_as_long_as_a_long(tmp_path):
    btf = Writer()
    btf.struct("s", 4, ("p", btf.add(BtfKind.PTR, "", btf.integer("long int", 4)), 0))
    assert structprof.open_types(btf.save(tmp_path / "btf")).find("s")[0].members[0].bit_size == 32


def test_a_future_kind_is_stepped_over_if_its_size_is_stated(tmp_path):
    btf = Writer()
    btf.add(20, extra=[7], items=[(8, 9)] * 3)
    btf.struct("after", 0)
    assert "unknown kind 20" in refusal("layout", btf.save(tmp_path / "btf"))
    shapes = bytes(4 * 20) + bytes([4, 8, 0, 0])
    assert structprof.open_types(btf.save(tmp_path / "btf", shapes)).find("after")


def test_a_module_needs_its_own_base(tmp_path):
    module = shared("btf/module.btf")
    assert "needs its base; give --btf_base" in refusal("layout", module)
    other = shared("btf/module-distilled.btf.base")
    assert "does not fit its base" in refusal("layout", module, "--btf_base", other)


@pytest.fixture
def distilled(tmp_path):
    """A module that carries its distilled base, as one built outside the kernel's tree does."""
    empty, module = tmp_path / "empty.o", tmp_path / "module.ko"
    run(tool("gcc"), "-c", "-xc", "/dev/null", "-o", empty)
    split = shared("btf/module-distilled.btf")
    sections = f"--add-section=.BTF={split}", f"--add-section=.BTF.base={split}.base"
    run(tool("objcopy"), *sections, empty, module)
    return module


def test_a_distilled_base(distilled):
    split = shared("btf/module-distilled.btf")
    for types in (
        structprof.open_types(distilled),
        structprof.open_types(split, btf_base=f"{split}.base"),
    ):
        assert types.find("bpf_testmod_ops")[0].members
        # The kernel's structs are known by size alone, which is not to say that they are empty.
        assert not types.find("task_struct")
        inner = [m.type for record in types.records() for m in record.members]
        stand_ins = [t for t in inner if t.kind == "struct" and t.size and not t.members]
        assert stand_ins
        assert all(stand_in.align is None for stand_in in stand_ins)


def test_the_whole_kernel_fills_in_a_distilled_base(distilled, tmp_path):
    kernel = tmp_path / "vmlinux"
    kernel.write_bytes(gzip.decompress(shared("btf/vmlinux.btf.gz").read_bytes()))

    def embedded(types):
        inner = (m.type for record in types.records() for m in record.members)
        return {type_.name: type_ for type_ in inner if type_.kind == "struct"}

    bare = embedded(structprof.open_types(distilled))
    filled = embedded(structprof.open_types(distilled, btf_base=kernel))
    assert any(filled[name].members and not bare[name].members for name in bare)
    assert all(filled[name].size == bare[name].size for name in bare)
