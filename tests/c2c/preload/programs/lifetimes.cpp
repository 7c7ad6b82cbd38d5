// Allocates and frees in every way, and prints what held which address when, by its own account.
// Each line is: pid, time, address, and then the size and source line of its object, or two zeros.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <memory>
#include <vector>

static void tell(const void *address, size_t size = 0, int line = 0)
{
	timespec now;
	char text[100];

	clock_gettime(CLOCK_MONOTONIC, &now);
	long time = now.tv_sec * 1000000000 + now.tv_nsec;
	int length = snprintf(text, sizeof(text), "%d %ld %zu %zu %d\n", getpid(), time,
			      (size_t)address, size, line);
	if (write(1, text, length) != length)
		abort();
}

#define LIFE(size, allocate, release)                \
	do {                                         \
		char *it = (char *)(allocate);       \
		tell(it, size, __LINE__);            \
		tell(it + size - 1, size, __LINE__); \
		release;                             \
		tell(it);                            \
	} while (0)

struct alignas(128) Wide {
	char bytes[256];
};

__attribute__((noinline)) void *checked(size_t size)
{
	return calloc(1, size) ?: (abort(), nullptr);
}

static inline void *xmalloc(size_t size)
{
	return malloc(size) ?: (abort(), nullptr);
}

static void *xmmap(size_t size)
{
	void *address = mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return address == MAP_FAILED ? (abort(), nullptr) : address;
}

static void every_way()
{
	void *aligned;
	std::vector<long> numbers;

	LIFE(24, malloc(24), free(it));
	LIFE(20, malloc(20), free(it));
	LIFE(120, calloc(3, 40), free(it));
	LIFE(400, realloc(malloc(8), 400), free(it));
	LIFE(60, reallocarray(nullptr, 3, 20), free(it));
	LIFE(100, posix_memalign(&aligned, 64, 100) ? nullptr : aligned, free(it));
	LIFE(256, aligned_alloc(256, 256), free(it));
	LIFE(3000000, malloc(3000000), free(it));
	LIFE(8, new long, delete (long *)it);
	LIFE(77, new char[77], delete[] it);
	LIFE(256, new Wide, delete (Wide *)it);
	LIFE(48, checked(48), free(it));
	LIFE(56, xmalloc(56), free(it));
	LIFE(80, (numbers.resize(10), numbers.data()), std::vector<long>().swap(numbers));
	LIFE(12288, xmmap(12288), munmap(it, 12288));
}

static void across_fork()
{
	const int line = __LINE__ + 1;
	void *kept = malloc(40), *ours = malloc(40), *theirs = malloc(40);
	int gate[2];
	char byte;

	if (pipe(gate))
		abort();
	if (!fork()) {
		close(gate[1]);
		if (read(gate[0], &byte, 1))
			abort();
		tell(ours, 40, line);
		tell(theirs, 40, line);
		free(theirs);
		tell(theirs);
		LIFE(36, malloc(36), free(it));
		if (fork())
			wait(nullptr);
		tell(kept, 40, line);
		tell(theirs);
		_exit(0);
	}
	free(ours);
	LIFE(33, malloc(33), free(it));
	close(gate[1]);
	wait(nullptr);
	tell(theirs, 40, line);

	// What a child does that the C library knows nothing of is not the parent's doing.
	void *freed = malloc(200);
	free(freed);
	if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
		_exit(!checked(200));
	wait(nullptr);
	tell(freed);
}

int main(int count, char **words)
{
	every_way();
	across_fork();
	if (count == 1)
		execl(words[0], words[0], "again", nullptr);
}
