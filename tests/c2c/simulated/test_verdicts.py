"""Simulated recordings of the samples: perf's counts, and the verdicts that their code implies."""

import json
import re
from functools import cache

import pytest

from tests.c2c.perfdata.oracle import perf
from tests.c2c.simulated.hardware import MODELS, Simulation
from tests.support import ROOT, run, structprof, tool

# Verdict, pattern, the fields that are written, and those that are only read.
KNOWN = {
    "reader_writer": ("false-sharing", "fields", {"conn.sent"}, {"conn.limit"}),
    "parent_counter": ("false-sharing", "fields", {"account.balance"}, {"account.parent"}),
    "globals": ("false-sharing", "globals", {"pages_read", "lines_logged"}, set()),
    "slots": ("false-sharing", "elements", {"worker.jobs"}, set()),
    "dirty_flag": ("true-sharing", "data", {"page.dirty"}, set()),
}

pytestmark = pytest.mark.parametrize("backend", MODELS)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    @cache
    def simulate(name):
        folder = tmp_path_factory.mktemp(name)
        run(tool("cc"), "-O2", "-g", "-pthread", ROOT / f"samples/{name}.c", "-o", folder / name)
        simulation = Simulation(folder / name)
        return {backend: simulation.record(backend, folder) for backend in MODELS}

    return simulate


def report(path, backend, counts):
    """Ours, once both perf and we are seen to count what was put in."""
    stats = perf("c2c report", path, "--stats")
    contended = "Load HIT Local Peer" if backend == "spe" else "Load Local HITM"
    labels = {"loads": "Load Operations", "stores": "Store Operations", "contended": contended}
    theirs = {key: re.search(rf"^  {text} +: +(\d+)", stats, re.M) for key, text in labels.items()}
    assert {key: int(match[1]) for key, match in theirs.items()} == counts

    ours = json.loads(structprof("c2c", "report", "-i", path, "--format", "json").stdout)
    totals = ours["totals"]
    totals["contended"] = totals["peer_local" if backend == "spe" else "hitm_local"]
    assert {key: totals[key] for key in counts} == counts
    assert ours["source"] == backend
    return ours


@pytest.mark.parametrize("name", KNOWN)
def test_a_sample_gets_its_verdict(simulated, name, backend):
    path, counts = simulated(name)[backend]
    assert counts["contended"] > 0
    (finding,) = report(path, backend, counts)["findings"]
    fields = {re.sub(r"\[\w*\]", "", field["name"]): field for field in finding["fields"]}
    written = {name for name, field in fields.items() if field["writes"]}
    assert (finding["verdict"], finding["pattern"], written, fields.keys() - written) == KNOWN[name]


@pytest.mark.parametrize("name", KNOWN)
def test_its_fixed_twin_is_clean(simulated, name, backend):
    path, counts = simulated(f"{name}_fixed")[backend]
    assert report(path, backend, counts)["findings"] == []
