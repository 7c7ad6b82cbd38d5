/*
 * Two threads, on objects that only the allocation log tells apart. The first argument is the
 * millions of rounds, and a macro chooses the objects.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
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

static void pin(int turn)
{
	cpu_set_t allowed, one;

	sched_getaffinity(getppid(), sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; !CPU_COUNT(&one); cpu++)
		if (CPU_ISSET(cpu, &allowed) && !turn--)
			CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static __attribute__((noipa)) void draw(struct ticket *ticket, long count)
{
	for (long i = 0; i < count; i++)
		atomic_fetch_add(&ticket->next, 1);
}

static void *second(void *ticket)
{
	pin(1);
	draw(ticket, rounds);
	return NULL;
}

int main(int count, char **words)
{
	pthread_t thread;
	int first = 0;

	rounds = atol(words[count - 1]) * 1000000;
#ifdef ELEMENTS
	/* Every other element, as far apart as glibc puts two allocations. */
	struct ticket *array = xcalloc(16 * sizeof(*array)); /* the array */

	for (int i = 0; i < 8; i++)
		tickets[i] = &array[2 * i];
#else
	for (int i = 0; i < 8; i++)
		tickets[i] = xcalloc(sizeof(struct ticket)); /* each */
#endif
	while ((uintptr_t)tickets[first] / 64 != (uintptr_t)tickets[first + 1] / 64)
		first++;
	pthread_create(&thread, NULL, second, tickets[first]);
	pin(0);
	draw(tickets[first + 1], rounds);
	pthread_join(thread, NULL);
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
