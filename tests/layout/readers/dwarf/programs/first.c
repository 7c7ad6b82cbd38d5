#include "point.h"

enum level { LOW = -3, HIGH = 200 };
struct twin { char code; int weight; };
struct holder {
    marker mark;
    struct hidden *hidden;
    enum level level : 9;
    int (*call)(const char *, ...);
    struct twin twin;
};

struct holder holder;
__thread int per_thread;
extern int elsewhere;

static inline int twice(int value) { return 2 * value; }

int count(struct point *point, int steps)
{
    static int calls;
    struct local { char a, b; } local = {1, 2};
    for (int i = 0; i < steps; i++)
        calls += twice(point[i].x) + elsewhere;
    return calls + ((volatile struct local *)&local)->b;
}
