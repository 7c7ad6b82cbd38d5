/*
 * Allocates millions of times. Now and then it prints the time, an address and the size of the
 * object there, and last the same of one rare object, made at the height of the storm.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { HELD = 1024 };

static void tell(void *address, size_t size)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("%ld %zu %zu\n", now.tv_sec * 1000000000 + now.tv_nsec, (size_t)address, size);
}

int main(int count, char **words)
{
	static void *held[HELD];
	long rounds = count > 1 ? atol(words[1]) * 1000000 : 0;
	unsigned seed = 1;

	for (long round = 0; round < rounds; round++) {
		seed = seed * 1664525 + 1013904223;
		size_t slot = (seed >> 8) % HELD, size = 33 + (seed >> 24) % 30;

		free(held[slot]);
		held[slot] = malloc(size);
		if (round % 4099 == 0)
			tell(held[slot], size);
	}
	tell(malloc(5000), 5000);
}
