/*
 * Which allocations are logged. All processes share one credit, which grows at a fixed rate.
 * A call site may use only as much each second as is still left, so that a storm from one
 * never takes the room of the rare ones.
 */
#pragma once

#include "journal.h"

#define SITE_BITS 10
#define SET(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

/* Two threads may meet in one. That only blurs the count, so no update is atomic. */
struct site {
	_Alignas(64) _Atomic uint32_t period;
	_Atomic uint32_t logged, refusals_left;
};

extern struct site sites[1 << SITE_BITS] HIDDEN;

bool take_credit(struct journal *journal, struct site *site);

static inline bool is_affordable(struct journal *journal, void *caller, size_t size)
{
	/* The depth of the stack tells threads apart, and mostly the callers of a wrapper too. */
	uint64_t key = (uintptr_t)caller * 31 + (uintptr_t)__builtin_frame_address(0);
	struct site *site = &sites[(key + __builtin_clzl(size | 1)) * GOLDEN >> (64 - SITE_BITS)];
	uint32_t refusals_left = RELAXED(site->refusals_left);

	if (!refusals_left)
		return take_credit(journal, site);
	SET(site->refusals_left, refusals_left - 1); /* in a storm, even a coarse clock is too dear */
	return false;
}
