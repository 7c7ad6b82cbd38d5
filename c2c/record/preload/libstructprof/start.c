/* What happens when the library is loaded. It is linked to start before all others. */
#include "heap.h"
#include "sampler.h"
#include "symbols.h"

extern char **environ;

/* So early, glibc has not set `environ`; musl has, and passes no arguments. */
__attribute__((constructor)) static void start(int count, char **arguments, char **environment)
{
	(void)count, (void)arguments;
	environment = environ ?: environment;
	find_operators();
	withdraw_lone_operators();
	withdraw_lone_releasers();
	if (!shares_namespaces(environment))
		return;
	/* In this order, so that the recording knows of a process by the time that its log begins. */
	start_sampler(setting(environment, "STRUCTPROF_TICKS"));
	start_log(setting(environment, "STRUCTPROF_HEAP"));
}

/* AddressSanitizer otherwise ends a program in which any library comes before its own. */
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
