namespace net {
struct Link {
    struct Late;
    struct Stats { long sent; } stats;
    Late *late;
    int poll(int budget);
};
struct Link::Late { char flag; };
int Link::poll(int budget) { return budget + late->flag; }

typedef struct { char state; int owner; } Slot;
template <class T, int N> struct Ring { T items[N]; };

namespace {
struct Private { short id; };
}

Link link;
Slot slot;
Ring<Link::Stats, 2> ring;
long Link::Stats::*field;

void *keep()
{
    struct Local { int n; };
    static Local local;
    static Private hidden;
    return link.late ? (void *)&local : &hidden;
}
}
