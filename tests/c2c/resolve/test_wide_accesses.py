"""Accesses that are wider than the field that they are for."""

from tests import programs

RULE = """
#include "pin.h"

static _Alignas(CACHELINE) struct rule {
    volatile unsigned kind : 3, enabled : 1, priority : 4;
    atomic_uchar hits;
} rule;

static void *count(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++)
        rule.hits++;
    return NULL;
}

static void *check(void *rounds)
{
    long sum = 0;
    for (long i = 0; i < 10 * (long)rounds; i++)
        sum += rule.enabled;
    return (void *)sum;
}

int main(int argc, char **argv)
{
    void *rounds = (void *)rounds_from(argc, argv);
    run_pair(count, rounds, check, rounds);
}
"""


def test_reading_a_bit_field_is_no_use_of_its_neighbour(tmp_path):
    _, report = programs.record(programs.build_text(RULE, tmp_path))
    (finding,) = report["findings"]
    assert finding["verdict"] == "false-sharing"
    assert programs.names(finding) == {"rule.{kind|enabled|priority}", "rule.hits"}
