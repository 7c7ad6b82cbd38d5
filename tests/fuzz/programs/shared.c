/* What the made-up recordings sample. Each function starts with its one access. */
struct stats {
	long hits;
	unsigned low : 3, high : 5;
};

struct conn {
	long limit;
	char peer[16];
	long sent;
	struct stats stats;
	union { int code; char bytes[4]; };
	long opened_at;
};

struct worker {
	long jobs;
} workers[4] __attribute__((aligned(64)));

long pages_read __attribute__((aligned(64))), lines_logged;
struct conn listener __attribute__((aligned(64)));

long check_limit(struct conn *conn) { return conn->limit; }
void send_bytes(struct conn *conn) { __atomic_fetch_add(&conn->sent, 3, __ATOMIC_RELAXED); }
void count_hit(struct conn *conn) { conn->stats.hits++; }
void work(struct worker *worker) { worker->jobs++; }
void read_page(void) { pages_read++; }
void log_line(void) { lines_logged++; }
void _start(void) { __builtin_trap(); }
