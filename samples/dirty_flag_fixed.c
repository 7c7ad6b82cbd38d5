/* dirty_flag.c, testing the flag before it writes: a line that is only read is shared freely. */
#include "pin.h"

struct page {
	long number;
	atomic_int dirty;
};

static long rounds;

static void *modify(void *argument)
{
	struct page *page = argument;

	for (long i = 0, n = rounds; i < n; i++)
		if (!atomic_load(&page->dirty))
			atomic_fetch_or(&page->dirty, 1);
	return NULL;
}

int main(int argc, char **argv)
{
	static struct page page __attribute__((aligned(CACHELINE))) = { .number = 7 };

	rounds = rounds_from(argc, argv);
	run_pair(modify, &page, modify, &page);
	printf("page %ld, dirty %d\n", page.number, (int)page.dirty);
}
