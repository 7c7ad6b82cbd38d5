/*
 * The program of the report benchmark: four threads serve requests from a table of sessions on
 * the heap. It has false sharing of three kinds, true sharing, and memory that is not contended.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 4, SESSIONS = 4096, BUCKETS = 2048, ACCOUNTS = 64 };

struct account {
	volatile long limit;
	atomic_long spent;
};

struct session {
	struct session *next;
	unsigned long key;
	struct account *account;
	atomic_int users;
	volatile long last_seen;
	volatile long bytes;
};

struct worker {
	volatile long served, refused, bytes;
};

static struct server {
	volatile long largest_request;
	atomic_long clock;
	struct session *buckets[BUCKETS];
} server = { .largest_request = 1400 };

static struct worker workers[THREADS];

static __attribute__((noinline)) struct session *find(unsigned long key)
{
	struct session *session = server.buckets[key % BUCKETS];

	while (session->key != key)
		session = session->next;
	return session;
}

static __attribute__((noinline)) int charge(struct account *account, long size)
{
	return atomic_fetch_add(&account->spent, size) < account->limit;
}

static __attribute__((noinline)) void serve(struct worker *worker, struct session *session, long size)
{
	atomic_fetch_add(&session->users, 1);
	if (size <= server.largest_request && charge(session->account, size)) {
		session->last_seen = atomic_fetch_add(&server.clock, 1);
		session->bytes += size;
		worker->served++;
		worker->bytes += size;
	} else {
		worker->refused++;
	}
	atomic_fetch_sub(&session->users, 1);
}

static void *work(void *number)
{
	for (unsigned long random = (unsigned long)number + 1;;) {
		random = random * 6364136223846793005 + 1442695040888963407;
		serve(&workers[(long)number], find((random >> 40) % SESSIONS), (random >> 20) % 1500);
	}
	return NULL;
}

int main(void)
{
	struct account *accounts[ACCOUNTS];
	pthread_t thread;

	for (int i = 0; i < ACCOUNTS; i++) {
		accounts[i] = calloc(1, sizeof(struct account));
		accounts[i]->limit = 1L << 60;
	}
	for (unsigned long key = 0; key < SESSIONS; key++) {
		struct session *session = malloc(sizeof(*session));

		*session = (struct session){ server.buckets[key % BUCKETS], key, accounts[key % ACCOUNTS] };
		server.buckets[key % BUCKETS] = session;
	}
	for (long number = 1; number < THREADS; number++)
		pthread_create(&thread, NULL, work, (void *)number);
	work(0);
}
