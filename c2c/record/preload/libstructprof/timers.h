/* A timer for each thread. It outlives its thread, so dead ones are swept up. */
#pragma once

#include "system.h"

#define TICK_SIGNAL 32
#define TICK_VALUE ((void *)0x5354525543545046) /* no pointer of anyone else's */

/* For the calling thread, in place of any that it has. */
void start_timer(uint64_t nanoseconds);
void stop_timer(int timer);

/* In a child, which inherits none. */
void forget_timers(void);
