/* Two counters that have nothing to do with each other, but that the linker put side by side. */
#include "pin.h"

/* A section of their own keeps them together with every compiler and linker. */
#define NEIGHBOUR __attribute__((section(".data.counters"), aligned(16)))

atomic_long pages_read NEIGHBOUR;
atomic_long lines_logged NEIGHBOUR;
static char line_start[0] __attribute__((section(".data.counters"), aligned(64), used));

static long rounds __attribute__((aligned(CACHELINE)));

static void *read_pages(void *unused)
{
	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&pages_read, 1);
	return unused;
}

static void *log_lines(void *unused)
{
	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&lines_logged, 1);
	return unused;
}

int main(int argc, char **argv)
{
	rounds = rounds_from(argc, argv);
	run_pair(read_pages, NULL, log_lines, NULL);
	printf("%ld pages, %ld lines\n", (long)pages_read, (long)lines_logged);
}
