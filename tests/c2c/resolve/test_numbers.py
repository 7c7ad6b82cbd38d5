"""A number that threads reach through pointers has the name of the variable that it is part of."""

from tests import programs

BUMP = """
#include "pin.h"

static long rounds;

static void *bump(void *argument)
{
    atomic_long *mine = argument;
    for (long i = 0; i < rounds; i++)
        ++*mine;
    return NULL;
}
"""

ALLOCATED = """
int main(int argc, char **argv)
{
    rounds = rounds_from(argc, argv);
    atomic_long *counts = aligned_alloc(CACHELINE, CACHELINE);
    run_pair(bump, &counts[0], bump, &counts[1]);
    free(counts);
}
"""

ON_A_STACK = """
static atomic_long *_Atomic lent;
static atomic_int done;

static void *own(void *unused)
{
    _Alignas(CACHELINE) atomic_long tallies[2] = {0};
    lent = &tallies[1];
    while (!done)
        tallies[0]++;
    return NULL;
}

static void *borrow(void *unused)
{
    while (!lent)
        ;
    bump(lent);
    done = 1;
    return NULL;
}

int main(int argc, char **argv)
{
    rounds = rounds_from(argc, argv);
    run_pair(own, NULL, borrow, NULL);
}
"""


def first_finding(text, folder):
    _, report = programs.record(programs.build_text(BUMP + text, folder))
    return report["findings"][0]


def test_in_a_block_it_goes_by_what_took_the_block(tmp_path):
    assert programs.names(first_finding(ALLOCATED, tmp_path)) == {"counts[i]"}


def test_on_another_threads_stack_it_goes_by_that_threads_variable(tmp_path):
    assert programs.names(first_finding(ON_A_STACK, tmp_path)) == {"tallies[i]"}
