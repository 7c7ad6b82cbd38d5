/* What the hooks tell the allocation log. */
#pragma once

#include "journal.h"

#define CALLER __builtin_return_address(0)

extern struct journal *heap_log __attribute__((visibility("hidden")));

static inline bool is_logging(void)
{
	return heap_log;
}

void start_log(const char *journal_name);

/* After an allocation has returned, so that a lifetime in the log lies within the real one. */
void note_allocation(enum kind kind, void *address, size_t size, void *caller);
void note_mapping(void *address, size_t size, void *caller);

/* Before the memory is given back, for the same reason. */
void note_release(void *address);
void note_unmapping(void *address, size_t size);

/* Call it before any library is loaded at run time. */
void find_operators(void);
