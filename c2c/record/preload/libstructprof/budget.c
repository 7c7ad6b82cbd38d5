#include "budget.h"

#define MOST_CREDIT 65536
#define CREDIT_A_PERIOD 8192
#define PERIOD_BITS 30 /* of nanoseconds: about a second */
#define SITE_BITS 10
#define REFUSALS_UNCHECKED 63

/* Two threads may meet in one. That only blurs the count, so no update is atomic. */
static struct site {
	_Alignas(64) _Atomic uint32_t period;
	_Atomic uint32_t logged, refusals_left;
} sites[1 << SITE_BITS];

#define SET(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

/* The depth of the stack tells threads apart, and mostly the callers of a wrapper too. */
static struct site *site_of(void *caller, size_t size)
{
	uint64_t key = (uintptr_t)caller * 31 + (uintptr_t)__builtin_frame_address(0);

	return &sites[(key + __builtin_clzl(size)) * 0x9e3779b97f4a7c15 >> (64 - SITE_BITS)];
}

static void top_up(struct journal *journal, uint64_t period)
{
	uint64_t last = RELAXED(journal->credited_at);

	if (period <= last || !atomic_compare_exchange_strong(&journal->credited_at, &last, period))
		return;
	int64_t earned = (period - last) * CREDIT_A_PERIOD, room = MOST_CREDIT - journal->credit;

	journal->credit += earned < room ? earned : room;
}

bool is_affordable(struct journal *journal, void *caller, size_t size)
{
	struct site *site = site_of(caller, size);
	uint32_t refusals_left = RELAXED(site->refusals_left);

	if (refusals_left) { /* in a storm, even a coarse clock costs too much */
		SET(site->refusals_left, refusals_left - 1);
		return false;
	}
	/* Never period 0, so that the first credit is the most. */
	uint64_t period = (read_clock(CLOCK_MONOTONIC_COARSE) >> PERIOD_BITS) +
			  MOST_CREDIT / CREDIT_A_PERIOD;
	uint32_t logged = RELAXED(site->period) == period ? RELAXED(site->logged) : 0;

	top_up(journal, period);
	if (logged >= RELAXED(journal->credit) || RELAXED(journal->closed)) {
		SET(site->refusals_left, REFUSALS_UNCHECKED);
		return false;
	}
	journal->credit--;
	SET(site->period, period);
	SET(site->logged, logged + 1);
	return true;
}
