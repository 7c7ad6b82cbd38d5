/* globals.c, with each counter aligned and as large as a cacheline, so that nothing follows it. */
#include "pin.h"

static struct {
	_Alignas(CACHELINE) atomic_long count;
} pages_read, lines_logged;

static long rounds __attribute__((aligned(CACHELINE)));

static void *read_pages(void *unused)
{
	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&pages_read.count, 1);
	return unused;
}

static void *log_lines(void *unused)
{
	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&lines_logged.count, 1);
	return unused;
}

int main(int argc, char **argv)
{
	rounds = rounds_from(argc, argv);
	run_pair(read_pages, NULL, log_lines, NULL);
	printf("%ld pages, %ld lines\n", (long)pages_read.count, (long)lines_logged.count);
}
