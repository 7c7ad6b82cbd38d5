/* slots.c, with a cacheline for each slot. */
#include "pin.h"

struct worker {
	_Alignas(CACHELINE) atomic_long jobs;
	long id;
};

static long rounds;

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&worker->jobs, 1);
	return NULL;
}

int main(int argc, char **argv)
{
	struct worker *workers = aligned_alloc(CACHELINE, 2 * CACHELINE);

	rounds = rounds_from(argc, argv);
	for (int i = 0; i < 2; i++)
		workers[i] = (struct worker){ .id = i };
	run_pair(work, &workers[0], work, &workers[1]);
	printf("%ld jobs\n", (long)(workers[0].jobs + workers[1].jobs));
}
