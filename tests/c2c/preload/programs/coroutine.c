/* Allocates on a stack that ends in a dummy return address, as coroutine libraries make them. */
#include <stdio.h>
#include <stdlib.h>

#define WORDS 16384

static _Alignas(16) unsigned long stack[WORDS];

static void body(void)
{
	printf("%lu\n", (unsigned long)malloc(40));
	exit(0);
}

int main(void)
{
	stack[WORDS - 1] = 0xdeaddeaddeaddead;
#if defined(__x86_64__)
	__asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(stack + WORDS - 1), "r"(body) : "memory");
#else
	__asm__ volatile("ldr x30, [%0, -8]; mov sp, %0; br %1"
			 :
			 : "r"(stack + WORDS), "r"(body)
			 : "x30", "memory");
#endif
}
