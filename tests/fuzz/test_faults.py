"""Inputs on which the fuzzers found a fault."""

import json
from pathlib import Path

import pytest

from tests.layout.building import compiled


def edited(name, change):
    content = json.loads(Path(name).read_text())
    change(content)
    Path(name).write_text(json.dumps(content))
    return name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda it: it.update(line_size=0), "line size 0"),
        (lambda it: it["findings"][0].update(verdict="true-sharing", pattern=None), "pattern"),
        (lambda it: it["findings"][0].update(share=float("nan")), "nan is out of range"),
        (lambda it: it["types"][0]["members"][0].update(bit_offset=1 << 63), "size or offset"),
        (lambda it: it["types"][0]["members"][0].update(unit=1 << 62), "size or offset"),
        (lambda it: it["types"][0]["members"][0].update(align=1 << 62), "size or offset"),
        (lambda it: it["run"].update(samples=10**400), "out of range"),
        (lambda it: it["types"][0].update(file="\ud800"), "impossible character"),
    ],
)
def test_a_profile_that_no_analysis_gives(project, refused, change, cause):
    profile = edited("hot.json", change)
    assert cause in refused("c2c", "report", "--format", "html", "-i", profile)


def test_text_before_a_profile(project, refused):
    Path("hot.json").write_text("// of the server\n" + Path("hot.json").read_text())
    assert "is not a profile" in refused("suggest", "-i", "hot.json")


@pytest.mark.parametrize(
    ("rules", "choices"),
    [("cacheline_size = 100", "32, 64, 128, 256"), ("[types.conn]\nalign = 3", "1, 2, 4, 8, ")],
)
def test_a_number_that_is_not_allowed_lists_those_that_are(project, refused, rules, choices):
    Path("rules.toml").write_text(rules)
    assert f"must be one of {choices}" in refused("check", "app", "--rules", "rules.toml")


@pytest.mark.parametrize("options", ["--format html", "-P", "--map"])
def test_a_size_in_dwarf_that_overflows_as_bits(outcome, tmp_path, options):
    text = "struct vast { char bytes[1L << 62]; long tail; }; struct fine { int a; };"
    status, _, errors = outcome("layout", compiled(tmp_path / "a.c", text), *options.split())
    assert status == 0
    assert "vast is impossibly large" in errors


def test_a_snapshot_whose_paths_start_with_two_slashes(outcome, tmp_path):
    source = tmp_path / "a.c"
    _, dump, _ = outcome("layout", compiled(source, "struct s { int a; };"), "--format", "json")
    Path("dump.json").write_text(dump.replace(str(source), f"/{__file__}"))
    assert outcome("diff", "--save", "saved.json", "dump.json")[0] == 0
    assert Path(__file__).name in Path("saved.json").read_text()


def test_debug_info_whose_paths_start_with_two_slashes(outcome, tmp_path):
    mapping = f"-fdebug-prefix-map={tmp_path}=//src"
    built = compiled(tmp_path / "a.c", "struct s { int a; };", mapping)
    [record] = json.loads(outcome("layout", built, "--format", "json")[1])["types"]
    assert record["declared"]["file"] == "/src/a.c"
