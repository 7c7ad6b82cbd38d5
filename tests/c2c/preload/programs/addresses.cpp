// Prints where allocations of every kind land, in the first thread, in another, and after fork.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>

struct alignas(128) Wide {
	char bytes[128];
};

static void allocate()
{
	void *aligned = nullptr, *small = malloc(24);

	if (posix_memalign(&aligned, 64, 100))
		abort();
	void *found[] = {
		small, aligned, calloc(3, 40), realloc(malloc(8), 400), aligned_alloc(256, 256),
		malloc(1 << 20), new long, new char[77], new Wide, new (std::nothrow) Wide[2],
		mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	for (void *address : found)
		printf("%p\n", address);
	try {
		printf("%p\n", operator new(size_t{1} << 62));
	} catch (const std::bad_alloc &) {
		printf("%p\n", malloc(24));
	}
	fflush(stdout);
}

int main()
{
	allocate();
	std::thread(allocate).join();
	if (fork())
		wait(nullptr);
	allocate();
}
