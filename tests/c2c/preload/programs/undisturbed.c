/*
 * Computes in threads made in every way, each in a function of its own, while it checks that its
 * signals, sleeps and errno are as they would be unobserved. It exits with 42 if so.
 * The variable RECORDING names the file that it is being recorded to.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static atomic_int handled[NSIG], cleaned_up, done;
static atomic_long spins;

static double cpu_seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

#define BURNER(name)                                                      \
	static __attribute__((noipa)) int name(void *unused)              \
	{                                                                 \
		double end = cpu_seconds(CLOCK_THREAD_CPUTIME_ID) + 0.15; \
		(void)unused;                                             \
		errno = EDOM;                                             \
		while (cpu_seconds(CLOCK_THREAD_CPUTIME_ID) < end)        \
			for (int i = 0; i < 20000; i++)                   \
				spins++;                                  \
		assert(errno == EDOM);                                    \
		return 7;                                                 \
	}

BURNER(in_first)
BURNER(in_blocking)
BURNER(in_c11)
BURNER(in_coroutine)
BURNER(after_cancel)
BURNER(after_fork)
BURNER(after_exec)

static __attribute__((noipa)) int in_clone(void *unused)
{
	while (!done)
		spins++;
	return unused != NULL;
}

static void count(int number)
{
	handled[number]++;
}

static void *block_all(void *unused)
{
	sigset_t all, pending;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	in_blocking(unused);
	sigpending(&pending);
	assert(sigisemptyset(&pending));
	return &done;
}

static void clean_up(void *unused)
{
	cleaned_up = !unused;
}

static void *sleep_for_ever(void *unused)
{
	pthread_cleanup_push(clean_up, NULL);
	pause();
	pthread_cleanup_pop(0);
	return unused;
}

static void *nothing(void *unused)
{
	return unused;
}

static int lines_with(const char *text, const char *path)
{
	FILE *file = fopen(path, "r");
	char *line = NULL;
	size_t room;
	int found = 0;

	assert(file);
	for (ssize_t length; (length = getline(&line, &room, file)) > 0;)
		found += memmem(line, length, text, strlen(text)) != NULL;
	free(line);
	fclose(file);
	return found;
}

/* Only a living process can be described, so this one stays until the recording has its name. */
static int until_recorded(int (*burn)(void *), const char *name)
{
	prctl(PR_SET_NAME, name);
	for (int round = 0; round < 500; round++)
		if (burn(NULL) && lines_with(name, getenv("RECORDING")))
			return 7;
	abort();
}

/* Its stack ends where nothing can be read. */
static void run_coroutine(void)
{
	char *stack = mmap(NULL, 1 << 17, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t back, coroutine;

	mprotect(stack, 1 << 16, PROT_READ | PROT_WRITE);
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 1 << 16};
	coroutine.uc_link = &back;
	makecontext(&coroutine, (void (*)(void))in_coroutine, 0);
	swapcontext(&back, &coroutine);
}

static void run_clone(void)
{
	static _Alignas(16) char stack[1 << 16];
	int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
	int thread = clone(in_clone, stack + sizeof(stack), flags, NULL);
	char timer[30];

	assert(thread > 0);
	snprintf(timer, sizeof(timer), "/tid.%d\n", thread);
	for (int round = 0; !lines_with(timer, "/proc/self/timers"); round++)
		assert(round < 2000 && poll(NULL, 0, 50) == 0);
	double end = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) + 0.15;

	while (cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) < end)
		assert(poll(NULL, 0, 50) == 0);
	done = 1;
}

int main(int argc, char **argv)
{
	const struct itimerval soon = {.it_value.tv_usec = 10000};
	pthread_t thread;
	thrd_t c11;
	void *result;
	int status;

	if (argc > 1)
		return until_recorded(after_exec, "executed") * 6;
	for (int number = 1; number < NSIG; number++) {
		struct sigaction old, new = {.sa_handler = count};

		if (number != SIGSEGV && number != SIGCHLD && !sigaction(number, &new, &old))
			assert(old.sa_handler == SIG_DFL || old.sa_handler == SIG_IGN);
	}
	setitimer(ITIMER_PROF, &soon, NULL);
	in_first(NULL);
	for (int i = 0; i < 300; i++) {
		for (int j = 0; j < 20000; j++)
			spins++;
		assert(poll(NULL, 0, i % 10 == 0) == 0);
	}

	assert(!pthread_create(&thread, NULL, block_all, NULL) && !pthread_join(thread, &result));
	assert(result == &done);
	assert(!thrd_create(&c11, in_c11, NULL) && !thrd_join(c11, &status) && status == 7);
	run_coroutine();
	run_clone();

	for (int round = 0; round < 2; round++) {
		cleaned_up = 0;
		pthread_create(&thread, NULL, sleep_for_ever, NULL);
		poll(NULL, 0, 20);
		assert(!pthread_cancel(thread) && !pthread_join(thread, &result));
		assert(result == PTHREAD_CANCELED && cleaned_up);
	}
	after_cancel(NULL);

	for (int i = 0; i < 300; i++)
		assert(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL));
	assert(lines_with("ID:", "/proc/self/timers") < 30);

	if (!fork())
		_exit(until_recorded(after_fork, "forked"));
	assert(wait(&status) > 0 && WEXITSTATUS(status) == 7);
	for (int number = 1; number < NSIG; number++)
		assert(handled[number] == (number == SIGPROF));
	execl(argv[0], argv[0], "again", NULL);
}
