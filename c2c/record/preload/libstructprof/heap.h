/* What the hooks tell the allocation log. The part that every call runs is inline. */
#pragma once

#include "budget.h"
#include "live.h"

#define CALLER __builtin_return_address(0)

extern struct journal *heap_log HIDDEN; /* NULL while nothing is logged */

void start_log(const char *journal_name);

/* Call these before any library is loaded at run time. */
void find_operators(void);
void withdraw_lone_operators(void);
void withdraw_lone_releasers(void);

void log_object(enum kind kind, uintptr_t address, size_t size, void *caller);

/* If its release was not `seen`, the object may have ended at any time: it then has no life. */
void end_block(uintptr_t address, bool seen);

/* After an allocation has returned, so that a lifetime in the log lies within the real one. */
void note_mapping(void *address, size_t size, void *caller);

static inline void note_allocation(enum kind kind, void *address, size_t size, void *caller)
{
	struct journal *journal = heap_log;

	if (!journal || !address)
		return;
	if (may_be_live((uintptr_t)address))
		end_block((uintptr_t)address, false);
	if (size && is_affordable(journal, caller, size))
		log_object(kind, (uintptr_t)address, size, caller);
}

/* Before the memory is given back, for the same reason. */
void note_unmapping(void *address, size_t size);

static inline void note_release(void *address)
{
	if (heap_log && may_be_live((uintptr_t)address))
		end_block((uintptr_t)address, true);
}
