/*
 * Two threads, on objects that only the allocation log tells apart. The first argument is the
 * millions of rounds, and a macro chooses the objects.
 */
#include "pin.h"

#include <stdint.h>
#include <unistd.h>

struct ticket {
	atomic_long next;
	long limit;
};

static long rounds;
static struct ticket *tickets[8];

static __attribute__((noinline)) void *xcalloc(size_t size)
{
	return calloc(1, size) ?: (abort(), NULL);
}

static void *draw(void *argument)
{
	struct ticket *ticket = argument;

	for (long i = 0, count = rounds; i < count; i++)
		atomic_fetch_add(&ticket->next, 1);
	return NULL;
}

int main(int count, char **words)
{
	int first = 0;

	rounds = rounds_from(count, words);
#if defined(ELEMENTS) || defined(ON_STACK)
#ifdef ON_STACK
	struct ticket array[16] = {0};
#else
	struct ticket *array = xcalloc(16 * sizeof(*array)); /* the array */
#endif

	/* Every other element, as far apart as glibc puts two allocations. */
	for (int i = 0; i < 8; i++)
		tickets[i] = &array[2 * i];
#else
	for (int i = 0; i < 8; i++)
		tickets[i] = xcalloc(sizeof(struct ticket)); /* each */
#endif
	while ((uintptr_t)tickets[first] / 64 != (uintptr_t)tickets[first + 1] / 64)
		first++;
	run_pair(draw, tickets[first], draw, tickets[first + 1]);
}

#ifdef OWN_ALLOCATOR
void *malloc(size_t size)
{
	static char *_Atomic next;

	if (!next)
		next = sbrk(1 << 24);
	return atomic_fetch_add(&next, (size + 31) & -16);
}

void *calloc(size_t count, size_t size)
{
	return malloc(count * size);
}

void free(void *address)
{
	(void)address;
}
#endif
