/*
 * The memory through which ticks reach the recorder; channel.py has the same layout. It is never
 * a file on disk, since it holds registers.
 *
 * Each slot has its own state, so a writer that is killed or jumps away holds up no other.
 */
#pragma once

#include "system.h"

#define CHANNEL_VERSION 1
#define STACK_BYTES 512

/* A process maps the channel once more, this far in for each unit of its `image`. */
#define MARK_STRIDE 65536

enum state { STATE_FREE, STATE_FILLING, STATE_READY };

struct tick {
	_Atomic uint64_t state;
	uint64_t image; /* a number for each exec */
	uint64_t began; /* when the process was forked or last ran exec */
	uint64_t time;
	uint32_t pid, tid, cpu, stack_size;
	char name[16];
	uint64_t period; /* 0 if this only announces a process or thread */
	uint64_t ip;
	uint64_t registers[32]; /* in perf's order */
	char stack[STACK_BYTES];
};

struct channel {
	uint32_t version;
	_Atomic uint32_t closed;
	uint64_t interval; /* nanoseconds of a thread's CPU time between ticks */
	_Atomic uint64_t images, taken, lost;
	_Alignas(64) struct tick ticks[];
};
