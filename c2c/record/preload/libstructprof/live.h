/*
 * The logged objects that are alive, by address. It takes no lock, so a signal or a fork may
 * come at any moment. Every free asks it, and nearly always reads just one byte.
 */
#pragma once

#include "journal.h"

#define NO_ENTRY UINT32_MAX
#define LIVE_BUCKETS (1 << 16)

extern _Atomic uint8_t live_counts[LIVE_BUCKETS] HIDDEN;

/* Neighbours get neighbouring buckets, so that a small heap touches few pages here. */
static inline size_t live_bucket(uintptr_t address)
{
	return ((address >> 7) + ((address >> 23) * GOLDEN >> 48)) % LIVE_BUCKETS;
}

static inline bool may_be_live(uintptr_t address)
{
	return RELAXED(live_counts[live_bucket(address)]);
}

/* False if there is no room. */
bool add_block(uintptr_t address, uint32_t entry);
bool add_region(uintptr_t start, uintptr_t end, uint32_t entry);

/* Remove an object and return its entry, or NO_ENTRY. */
uint32_t take_block(uintptr_t address);

/* The same for one region that overlaps a range; `start` is then that region's. */
uint32_t take_region(uintptr_t *start, uintptr_t end);
