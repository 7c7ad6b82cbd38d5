"""Inputs on which the fuzzers found a fault."""

import json
from pathlib import Path

import pytest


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
