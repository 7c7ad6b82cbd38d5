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


# The index is lost by the time of the access, and the other thread knows nothing of the table.
SHARDED = """
struct shard { atomic_long hits; long limit; };
struct table { long id, mask; struct shard shards[3]; };
static volatile long first;

__attribute__((noipa)) static void hit(struct shard *shard)
{
    for (long i = 0, n = rounds; i < n; i++)
        shard->hits++;
}

static void *by_table(void *argument)
{
    struct table *table = argument;
    hit(&table->shards[first]);
    return NULL;
}

static void *by_shard(void *shard)
{
    hit(shard);
    return NULL;
}

int main(int argc, char **argv)
{
    rounds = rounds_from(argc, argv);
    struct table *table = aligned_alloc(sizeof(*table), sizeof(*table));
    run_pair(by_table, table, by_shard, &table->shards[1]);
}
"""


def first_finding(text, folder):
    _, report = programs.record(programs.build_text(BUMP + text, folder))
    return report["findings"][0]


def test_in_a_block_it_goes_by_what_took_the_block(tmp_path):
    assert programs.names(first_finding(ALLOCATED, tmp_path)) == {"counts[i]"}


def test_a_record_that_fills_its_block_is_found_without_its_index(tmp_path):
    assert programs.names(first_finding(SHARDED, tmp_path)) == {"table.shards[i].hits"}


def test_on_another_threads_stack_it_goes_by_that_threads_variable(tmp_path):
    assert programs.names(first_finding(ON_A_STACK, tmp_path)) == {"tallies[i]"}
