/* One thread only reads `limit`. Another keeps writing `sent`, which lies beside it. */
#include "pin.h"

struct conn {
	volatile long limit;
	char peer[24];
	atomic_long sent;
	long opened_at;
};

static long rounds;

static void *check_limit(void *argument)
{
	struct conn *conn = argument;
	long over = 0;

	for (long i = 0, n = 16 * rounds; i < n; i++)
		over += conn->limit < i;
	printf("%ld over the limit\n", over);
	return NULL;
}

static void *send_bytes(void *argument)
{
	struct conn *conn = argument;

	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&conn->sent, 3);
	return NULL;
}

int main(int argc, char **argv)
{
	struct conn *conn = aligned_alloc(CACHELINE, 2 * CACHELINE);

	rounds = rounds_from(argc, argv);
	*conn = (struct conn){ .limit = 1000 };
	run_pair(check_limit, conn, send_bytes, conn);
	printf("%ld sent\n", (long)conn->sent);
}
