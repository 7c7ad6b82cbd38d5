/*
 * Which allocations are logged. All processes share one credit, which grows at a fixed rate.
 * A call site may use only as much each second as is still left, so that a storm from one
 * never takes the room of the rare ones.
 */
#pragma once

#include "journal.h"

bool is_affordable(struct journal *journal, void *caller, size_t size);
