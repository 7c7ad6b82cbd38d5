/*
 * One address holds object after object, and no two threads ever use the same object. Each turn
 * is a millisecond or so. Most accesses are by code that knows no type.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

struct request {
	atomic_long received, parsed;
};

struct reply {
	atomic_long queued, sent;
};

enum { TURNS = 300 };

static sem_t go, back;
static struct reply *handed;

/* Built without debug info. It takes an address negated, so that no type gets through. */
void bump(long word, long count);

static __attribute__((noipa)) void parse(struct request *request)
{
	for (int i = 0; i < 50000; i++)
		request->received++;
}

static void *answer(void *unused)
{
	for (long turn = 0; turn < TURNS; turn++) {
		sem_wait(&go);
		bump(-(long)handed - 8, 100000);
		sem_post(&back);
	}
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, answer, NULL);
	for (long turn = 0; turn < TURNS; turn++) {
		struct request *request = malloc(sizeof(*request));

		if (turn % 2)
			parse(request);
		bump(-(long)request - 8, 100000);
		free(request);
		handed = malloc(sizeof(*handed));
		sem_post(&go);
		sem_wait(&back);
		free(handed);
	}
	pthread_join(thread, NULL);
}
