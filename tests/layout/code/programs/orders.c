/* Inlining, blocks, a cold part, a struct passed in registers, and static variables. */
#include <stdio.h>
#include <stdlib.h>

struct order { long price; long count; struct order *next; };
struct span { struct order *first; long length; };

struct order book[8];
struct { int length; int items[]; } flexible = { 3, { 1, 2, 3 } };
__thread long per_thread;

static inline __attribute__((always_inline)) long worth(const struct order *item) {
    const volatile long *price = &item->price;
    return *price * item->count;
}

static inline __attribute__((always_inline)) long chain_worth(const struct order *head) {
    long sum = 0;
    for (const struct order *link = head; link; link = link->next)
        sum += worth(link);
    return sum;
}

__attribute__((noinline)) void fill(struct order *target, long seed) {
    static volatile long fills;
    *target = (struct order){ seed, ++fills + per_thread++, NULL };
}

__attribute__((noinline)) struct order *work(struct span all, struct order *result, int extra) {
    struct order spare;
    fill(&spare, extra);
    result->price = 0;
    for (struct order *each = all.first; each < all.first + all.length; each++) {
        fill(each, result->price);
        each->next = &spare;
        result->price += chain_worth(each);
        if (result->price < 0) {
            fprintf(stderr, "%p\n", (void *)each);
            abort();
        }
    }
    return result;
}

long never_called(struct order *unwanted) {
    static long unwanted_total[4096];
#define TWICE(x) x x
    TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(
        fill(unwanted, unwanted_total[unwanted->count]++);
    )))))))))
    return 0;
}

int main(int argc, char **argv) {
    struct order total;
    struct order *(*volatile start)(struct span, struct order *, int) = work;
    return start((struct span){ book, argc + 1 }, &total, flexible.items[argc])->price == 1;
}
