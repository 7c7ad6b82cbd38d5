/*
 * Runs two functions at once, each on a CPU of its own. Left to a busy scheduler, both threads
 * may share one CPU, where they cannot contend at all.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Twice the usual line, since some CPUs fetch lines in pairs. */
#define CACHELINE 128

/* The first argument, in millions, says how long to run. */
static inline long rounds_from(int argc, char **argv)
{
	return (argc > 1 ? atol(argv[1]) : 20) * 1000000;
}

static inline cpu_set_t nth_cpu(const cpu_set_t *allowed, int n)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, allowed) && n-- == 0)
			CPU_SET(cpu, &one);
	return one;
}

static inline void run_pair(void *(*first)(void *), void *one, void *(*second)(void *), void *other)
{
	cpu_set_t allowed, here, there;
	pthread_attr_t attributes;
	pthread_t thread;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	here = nth_cpu(&allowed, 0);
	/* The last CPU is no SMT sibling of the first, whichever way they are numbered. */
	there = nth_cpu(&allowed, CPU_COUNT(&allowed) - 1);
	sched_setaffinity(0, sizeof(here), &here);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(there), &there);
	if (pthread_create(&thread, &attributes, second, other)) {
		fputs("cannot start a thread\n", stderr);
		exit(1);
	}
	first(one);
	pthread_join(thread, NULL);
}
