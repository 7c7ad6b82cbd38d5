/* parent_counter.c, with `balance` on a cacheline of its own. */
#include "pin.h"

struct account {
	struct account *volatile parent;
	long id;
	_Alignas(CACHELINE) atomic_long balance;
};

static long rounds;

static struct account *open_account(struct account *parent, long id)
{
	struct account *account = aligned_alloc(CACHELINE, 2 * CACHELINE);

	*account = (struct account){ .parent = parent, .id = id };
	return account;
}

static __attribute__((noinline)) int has_parent(struct account *account)
{
	return account->parent != NULL;
}

static void *audit(void *account)
{
	long nested = 0;

	for (long i = 0, n = 6 * rounds; i < n; i++)
		nested += has_parent(account);
	printf("%ld nested\n", nested);
	return NULL;
}

static void *charge(void *argument)
{
	struct account *account = argument;

	for (long i = 0, n = rounds; i < n; i++)
		atomic_fetch_add(&account->balance, 1);
	return NULL;
}

int main(int argc, char **argv)
{
	struct account *account = open_account(open_account(NULL, 1), 2);

	rounds = rounds_from(argc, argv);
	run_pair(audit, account, charge, account);
	printf("balance %ld\n", (long)account->balance);
}
