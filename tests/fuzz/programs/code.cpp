// Inlined calls, blocks, cold parts, pieces, thread-local and static variables, and virtual bases.
struct Top { virtual long get() { return top; } long top; };
struct Left : virtual Top { char left; };
struct Right : virtual Top { short right; };
struct Diamond : Left, Right { int own; int Diamond::*member; };
struct Pair { long first, second; };

Diamond diamond;
Pair pairs[4] = {{1, 2}};
thread_local long mine;

void sink(long);
[[gnu::cold]] void fail(const Pair &);

static inline long twice(const Pair *pair) { long sum = pair->first + pair->second; sink(sum); return 2 * sum; }
template <class... Rest> inline long total(long first, Rest... rest) { return (first + ... + twice(rest)); }

long walk(Pair *list, int count, Pair extra)
{
	static long calls;
	long sum = extra.first + ++calls;
	for (int i = 0; i < count; i++) {
		Pair copy = list[i];
		if (copy.first < 0)
			fail(Pair{copy.second, sum});
		sum += total(mine++, &copy, pairs);
	}
	return sum + extra.second;
}

long grow(int count)
{
	alignas(64) Pair fixed = {count, 1};
	Pair some[count];
	return walk(some, count, fixed) + walk(&fixed, 1, *some) + diamond.get();
}
