/*
 * Finding the functions that this library stands in front of.
 *
 * dlsym will not do: it allocates, and it changes what dlerror reports.
 */
#pragma once

#include "system.h"

/* The definition that would be used without this library, or NULL. */
void *find_next(const char *name);

/* The first definition in any object, the program and the vDSO included. */
void *find_anywhere(const char *name);

/* Whether the object that defines `name` was loaded before this library. */
bool is_preempted(const char *name);

/* Whether an address of code is in the library that has the next malloc. */
bool is_in_allocator(const void *code);

/*
 * Stop defining each of these that nothing else defines. A library that is loaded later may bring
 * its own, which must not find ours ahead of it. The list ends with NULL.
 */
void withdraw_lone(const char *const *names);

/* What follows `prefix` in `text`, or NULL. */
const char *after_prefix(const char *text, const char *prefix);

/* `find_next`, looked up once and typed as the function of that name. */
#define NEXT(name)                                            \
	({                                                    \
		static void *_Atomic cached;                  \
		void *function = RELAXED(cached);             \
		if (__builtin_expect(!function, 0))           \
			cached = function = find_next(#name); \
		(__typeof__(&name))function;                  \
	})
