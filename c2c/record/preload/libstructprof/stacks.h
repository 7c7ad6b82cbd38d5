/* The call stacks of allocations, each stored once. */
#pragma once

#include "journal.h"

/* The number of this thread's stack from `caller` outwards; 0 if the table has no room. */
uint16_t store_stack(struct journal *journal, void *caller);
