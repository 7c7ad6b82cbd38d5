"""What `structprof layout` does beyond pahole."""

import json
import os
import re
import subprocess

import pytest

from tests.layout.building import compiled
from tests.support import STRUCTPROF, lacking, refusal, run, shared, structprof, tool


def layout(*arguments, **options):
    return structprof("layout", *arguments, **options).stdout


def titles(text):
    return re.findall(r"^\w+ (.+) \{$", text, re.M)


def test_json(cases):
    document = json.loads(layout(cases, "--format", "json", "-C", "padded"))
    (entry,) = document["types"]
    assert entry.pop("declared")["file"].endswith("cases.c")
    assert document["version"] == 1
    assert entry == {
        "name": "padded",
        "kind": "struct",
        "size": 16,
        "align": 8,
        "members": [
            {"name": "id", "type": "long int", "bit_offset": 0, "bit_size": 64},
            {"name": "flag", "type": "char", "bit_offset": 64, "bit_size": 8},
        ],
        "holes": [],
        "padding_bits": 56,
    }


def test_json_nests_anonymous_members_and_lists_typedefs(cases):
    types = {entry["name"]: entry for entry in json.loads(layout(cases, "--format=json"))["types"]}
    assert types["atomic_t"]["size"] == 4
    (union,) = (member for member in types["conn"]["members"] if not member["name"])
    high = union["members"][0]["members"][1]
    assert (high["name"], high["bit_offset"]) == ("high", union["bit_offset"] + 32)


def test_json_of_savings(cases):
    (entry,) = json.loads(layout(cases, "--format=json", "-P", "-C", "holey"))["types"]
    assert (entry["size"], entry["packed_size"]) == (48, 32)


def test_at(cases):
    assert layout(cases, "-C", "conn", "--at", "0x11") == (
        "conn.link.prev +1: struct node *, 8 bytes at offset 16\n"
    )
    assert layout(cases, "-C", "holey", "--at", "3") == "holey: hole, 7 bytes at offset 1\n"
    found = json.loads(layout(cases, "-C", "holey", "--at", "8", "--format=json"))["fields"]
    assert [field["path"] for field in found] == ["holey.b"]


def test_cachelines(cases):
    rows = [" ".join(row.split()) for row in layout(cases, "-Cgrouped", "--cachelines").split("\n")]
    assert rows[2:4] == [
        "/* === group hot: 20 bytes on lines 0-1 === */",
        "char id[8]; /* 60 8 */ /* line 0 +60, straddles lines 0-1 */",
    ]
    assert "long int hits; /* 72 8 */ /* line 1 +8 */" in rows
    assert "/* === end of group hot === */" in rows
    # It spans seven lines, but could not span fewer.
    assert "char table[400]; /* 80 400 */ /* line 1 +16 */" in rows


def test_map(cases):
    text = layout(cases, "-C", "holey", "--map", "-c", "32")
    assert (
        "      0  a....... bbbbbbbb c...dddd ee......\n         a a  b b  c c  d d  e e\n" in text
    )
    assert "      1  ffffffff g.......\n" in text
    colored = layout(cases, "-C", "holey", "--map", "-c", "32", "--color", "always")
    assert colored != text
    assert re.sub(r"\x1b\[[\d;]+m", "", colored) == text


def test_map_folds_the_lines_of_a_large_member(tmp_path):
    file = compiled(tmp_path / "big.c", "struct big { int a; char b[1 << 30]; };")
    rows = re.findall(r"^ *([\d-]+)  ", layout(file, "--map"), re.M)
    assert rows == ["0", "1-16777215", "16777216"]


def test_namesakes_are_all_shown_with_their_places(tmp_path):
    shared_type = "struct same { int x; };\n"
    one = compiled(tmp_path / "one.c", shared_type + "struct item { int a; };")
    two = compiled(tmp_path / "two.c", shared_type + "\nstruct item { long b; };")
    run(tool("gcc"), "-shared", "-nostdlib", one, two, "-o", tmp_path / "both.so")
    for files in [tmp_path / "both.so"], [one, two]:
        text = layout(*files, "-C", "item,same")
        assert titles(text) == ["item", "item", "same"]
        assert re.findall(r"declared at .*/(\w+\.c:\d)", text) == ["one.c:2", "two.c:3"]


def test_names_with_commas_and_keywords(tmp_path):
    source = "namespace n { template <class A, int N> struct Ring { A a[N]; }; }\n"
    file = compiled(tmp_path / "t.cpp", source + "n::Ring<char, 3> r; union U { int i; } u;")
    assert titles(layout(file, "-C", "Ring<char, 3>, union U")) == ["n::Ring<char, 3>", "U"]


@pytest.mark.parametrize(
    "listed",
    [
        b"wire\nnode",
        b"\xef\xbb\xbfwire \r\n\r\n# old\r\nstruct node\r\n",
        "wire\r\nnode\r\n".encode("utf-16"),
        b"wire, node, wire\n",
    ],
)
def test_names_from_a_file(cases, tmp_path, listed):
    (tmp_path / "list").write_bytes(listed)
    assert titles(layout(cases, "-C", f"file://{tmp_path}/list")) == ["wire", "node"]


def test_one_unknown_name_does_not_stop_the_others(cases):
    done = structprof("layout", cases, "-C", "hloey,wire")
    assert titles(done.stdout) == ["wire"]
    assert "did you mean holey" in done.stderr


def test_a_typedef_leads_to_its_struct_when_more_is_asked(cases):
    assert layout(cases, "-C", "node_t", "-E").startswith(
        "typedef struct node node_t;\nstruct node"
    )
    assert layout(cases, "-C", "node_t", "--at", "8").startswith("node_t.prev:")


def test_what_cannot_be_reorganized_says_why(tmp_path):
    source = "#pragma pack(2)\nstruct s { char a; long b; char c; int d; };"
    done = structprof("layout", compiled(tmp_path / "p.c", source), "-R")
    assert "packed" in done.stderr
    assert "size: 16" in done.stdout


def test_a_lone_name_is_a_type_of_the_running_kernel(tmp_path):
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        lacking("a kernel with BTF")
    (tmp_path / "list_head").mkdir()
    assert titles(layout("list_head", cwd=tmp_path)) == ["list_head"]
    assert "did you mean list_head" in refusal("layout", "list_haed")


def test_per_cpu_variables():
    text = layout(shared("btf/vmlinux.btf.gz"), "--variables", "-C", "runqueues")
    assert text.split()[:5] == ["struct", "rq", "runqueues;", "/*", ".data..percpu"]


def test_a_closed_pipe_is_silent():
    command = [*STRUCTPROF, "layout", shared("btf/vmlinux.btf.gz")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-C Holey", "did you mean holey"),
        ("-C ,", "names no type"),
        ("-C file:///no/such/list", "No such file"),
        ("-C file:///dev/zero", "not a list of names"),
        ("--at 8", "name one with -C"),
        ("-C holey --at 48", "past its end"),
        ("-C holey --at 48 --format json", "past its end"),
        ("-C holey --at 8k", "not a number"),
        ("-c 0", "a cacheline has"),
        ("-F ctf", "choose from"),
        ("-C state --map", "not a struct"),
        ("--map --format json", "only drawn as text"),
        ("-s -n", "not allowed with"),
        ("--variables", "BTF"),
        ("--prototypes -C dispach", "did you mean dispatch"),
    ],
)
def test_refusals(cases, flags, cause):
    done = structprof("layout", cases, *flags.split(), status=2)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "source",
    [
        "typedef struct {{ int {}; }} twin; twin {};",
        "struct twin {{ union {{ int {}; }}; }} {};",
        "struct twin {{ const struct {{ int {}; }} slots[2]; }} {};",
    ],
)
def test_types_that_differ_only_within_unnamed_ones_are_all_shown(tmp_path, source):
    fields = {"a": "left", "b": "right", "c": "left"}
    objects = [compiled(tmp_path / f"{n}.c", source.format(f, n)) for n, f in fields.items()]
    library = tmp_path / "twins.so"
    run(tool("gcc"), "-shared", "-nostdlib", *objects, "-o", library)
    run(tool("pahole"), "-J", library)
    for inputs in (objects, [library], ["-F", "btf", library]):
        assert re.findall(r"(left|right);", layout(*inputs, "-C", "twin")) == ["left", "right"]


def test_the_tag_of_a_rust_enum_is_not_counted_as_a_member(tmp_path):
    source = "pub enum Two { A(u8), B(u32) } #[no_mangle] pub fn keep(_: &Two) {}"
    assert layout(compiled(tmp_path / "two.rs", source), "-n", "-C", "Two") == "two::Two\t2\n"


def test_a_type_named_after_the_file_gets_a_hint(cases):
    assert "write -C" in refusal("layout", cases, "conn")


def test_a_base_without_a_module_is_refused(cases):
    assert "name the module" in refusal("layout", "--btf_base", cases, "-C", "conn")


def test_a_function_is_found_without_its_namespace(tmp_path):
    source = "namespace net { int send(char c) { return c; } int resend() { return 0; } }"
    text = layout(compiled(tmp_path / "net.cpp", source), "--prototypes", "-C", "send")
    assert text == "int net::send(char c);\n"
