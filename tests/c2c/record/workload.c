/* Does what each letter on its standard input says, then prints the id of the thread that did it.
 * Its argument is a number of threads to start first, which only sleep. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile long counter;
static volatile sig_atomic_t interrupts;

static long cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* For 100 ms. A long step counts as 1 ms: no timer ticks while a host holds up its guest. */
#define BURN(variable)                                                         \
	for (long spent = 0, before = cpu_microseconds(); spent < 100000;) {   \
		for (int i = 0; i < 200000; i++)                               \
			variable++;                                            \
		long step = cpu_microseconds() - before;                       \
		before += step;                                                \
		spent += step < 1000 ? step : 1000;                            \
	}

__attribute__((noinline)) static void *burn(void *unused)
{
	BURN(counter);
	return (void *)(long)gettid();
}

static _Thread_local volatile long own_counter;

static void *burn_own(void *unused)
{
	BURN(own_counter);
	return (void *)&own_counter;
}

static void *_Atomic others_counter;

static void *burn_own_and_stay(void *unused)
{
	others_counter = burn_own(NULL);
	for (;;)
		pause();
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
}

static void start(void *(*work)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	if (pthread_create(&thread, &small, work, NULL))
		abort();
}

static sem_t gate, mapped;

/* Once let through, maps one page: the kernel reports that once for each event on the thread. */
static void *map_when_released(void *unused)
{
	sem_wait(&gate);
	mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_post(&mapped);
	return NULL;
}

static void count_interrupt(int number)
{
	interrupts++;
}

static long obey(int letter)
{
	struct sigaction action = { .sa_handler = count_interrupt, .sa_flags = SA_RESTART };
	pthread_t thread;
	void *result;
	pid_t child;

	switch (letter) {
	case 'm':
		return (long)burn(NULL);
	case 't':
		pthread_create(&thread, NULL, burn, NULL);
		pthread_join(thread, &result);
		return (long)result;
	case 'f':
		if (!(child = fork()))
			_exit(!burn(NULL));
		return waitpid(child, NULL, 0);
	case 'l':
		return (long)burn_own(NULL);
	case 'L':
		for (start(burn_own_and_stay); !others_counter;)
			usleep(1000);
		return (long)others_counter;
	case 'u':
		sigaction(SIGUSR1, &action, NULL);
		return interrupts;
	case 'g':
		return kill(0, SIGUSR1);
	case 's':
		return (long)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	case '<':
		start(map_when_released);
		break;
	case '>':
		sem_post(&gate);
		return sem_wait(&mapped);
	case 'i':
		sigaction(SIGINT, &action, NULL);
		return interrupts;
	}
	return getpid();
}

int main(int argc, char **argv)
{
	sem_init(&gate, 0, 0);
	sem_init(&mapped, 0, 0);
	for (int sleepers = argc > 1 ? atoi(argv[1]) : 0; sleepers; sleepers--)
		start(sleep_for_ever);
	for (int letter; (letter = getchar()) != EOF; fflush(stdout))
		printf("%ld\n", obey(letter));
	return 0;
}
