/* Types of every kind. Some are vast, so that their numbers take wide forms that can be changed. */
typedef struct { char a; long b; unsigned c : 3, d : 20; } inner;
typedef int vector __attribute__((vector_size(16)));

struct __attribute__((packed)) tight { char a; int b; short c : 9; };

struct wide {
	char first;
	inner in[2][3];
	union { int x; enum { LOW = -1, HIGH = 1 << 30 } y; struct { char p, q; }; };
	const volatile struct wide *restrict next;
	int (*call)(inner, struct wide *, ...);
	_Alignas(64) struct tight tight;
	char __cacheline_group_begin__hot[0];
	short hot;
	char __cacheline_group_end__hot[0];
	long last[];
} *wide;

#ifndef SMALL
struct vast { char head; char bytes[1L << 33]; _Atomic long tail; vector lanes; int bits : 5; };
unsigned long size_of_vast(struct vast *vast) { return sizeof *vast; }
#endif

inner one;

int call(struct wide *wide, void (*back)(inner)) { return wide->x; }
