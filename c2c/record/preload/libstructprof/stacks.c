#include "stacks.h"

#include <unwind.h>

#include "symbols.h"

#define MOST_PROBES 32
#define MOST_OWN_FRAMES 8

struct walk {
	uint64_t frames[MOST_FRAMES];
	size_t count, skipped;
};

/*
 * The unwinder is a private copy of libgcc's, since to load that library would move the
 * program's. Where it was built to call this function of glibc 2.35, it gets ours, so that the
 * library still loads beside any other C library. Stacks there have only their first frame.
 */
int find_object(void *address, void *result) __asm__("_dl_find_object");
int find_object(void *address, void *result)
{
	static __typeof__(&find_object) _Atomic next;
	static _Atomic bool sought;

	if (!sought) {
		next = find_next("_dl_find_object");
		sought = true;
	}
	return next ? next(address, result) : -1;
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
	struct walk *walk = argument;
	uintptr_t address = _Unwind_GetIP(context);

	if (!walk->count && address != walk->frames[0])
		return ++walk->skipped < MOST_OWN_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
	walk->frames[walk->count++] = address;
	return walk->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* libgcc aborts if it cannot find even its own frame. */
static bool can_unwind(void)
{
	extern const void *_Unwind_Find_FDE(void *address, void *bases);
	void *bases[3];

	return _Unwind_Find_FDE((char *)visit + 1, bases);
}

uint16_t store_stack(struct journal *journal, void *caller)
{
	struct walk walk = {.frames = {(uintptr_t)caller}};
	uint64_t hash = 0;

	if (can_unwind())
		_Unwind_Backtrace(visit, &walk);
	for (size_t at = 0; at < MOST_FRAMES; at++) {
		hash = (hash ^ walk.frames[at]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	for (size_t probe = 0; probe < MOST_PROBES; probe++) {
		uint16_t number = 1 + (hash + probe) % (MOST_STACKS - 1);
		struct stack *stack = &journal->stacks[number];
		uint64_t found = stack->hash;

		if (!found && atomic_compare_exchange_strong(&stack->hash, &found, hash | 1)) {
			for (size_t at = 0; at < MOST_FRAMES; at++)
				stack->frames[at] = walk.frames[at];
			return number;
		}
		if (found == (hash | 1))
			return number;
	}
	return 0;
}
