/* One of each thing that pahole has words for. */
#include <stddef.h>
#include <stdint.h>

enum state { IDLE, BUSY = 5, GONE = -1 };
typedef struct { int counter; } atomic_t;
typedef struct node node_t;
typedef int (*handler_t)(node_t *, const char *, ...);

struct node { struct node *next, *prev; };
struct padded { long id; char flag; };

struct loose { char a; long b; char c; long d; int e; } loose;

struct holey {
	char a;
	long b;
	char c;
	int d;
	short e;
	void *f;
	char g;
};

struct bits {
	char lead;
	unsigned ready:1, mode:3;
	unsigned :2;
	unsigned after:4;
	unsigned :0;
	unsigned next:9;
	short tail;
	uint64_t wide:40;
	int count;
	unsigned depth:7;
	_Bool idle:1, pending:1;
};

struct conn {
	int fd;
	enum state state;
	struct node link;
	atomic_t users;
	struct padded owner;
	const char *name;
	const char *const *aliases;
	volatile int seen;
	handler_t handler;
	int (*close)(struct conn *, size_t);
	uint8_t key[3][7];
	union {
		struct { short low; int high; };
		struct node *peer;
		char raw[40];
	};
	struct { char kind; long length; } parts[2];
	enum { READ, WRITE } direction;
	long hot __attribute__((aligned(64)));
	char data[];
};

struct wire { char kind; uint32_t length; uint16_t sum; } __attribute__((packed));
struct reserved { int used; long :64; long :64; };
struct marker { int first; char mark[0]; int second; struct holey *other; };
union value { long number; struct padded pair; char text[3]; };

struct grouped {
	char cold[60];
	char __cacheline_group_begin__hot[0];
	char id[8];
	long hits;
	char __cacheline_group_end__hot[0];
	char table[400];
};

struct holey holey;
struct bits bits;
struct conn conn;
struct wire wire;
struct reserved reserved;
struct marker marker;
union value value;
struct grouped grouped;

int dispatch(struct conn *conn, int (*visit)(void *, long), const char *format, ...)
{
	return visit(conn, *format);
}

struct node *first(void)
{
	return conn.link.next;
}
