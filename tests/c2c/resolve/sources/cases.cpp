// After each CASE stand the names of all that it reads and writes in the types declared here.
#include <array>
#include <atomic>
#include <memory>
#include <vector>

#define CASE extern "C" __attribute__((noinline))

namespace app {
struct Counted { std::atomic<long> references; };
struct Shape { virtual long area() const; long id; };
struct Square : Shape, Counted { long side; long area() const override; };
struct Logged : virtual Counted { long lines; };
struct Renamed : Shape { long id; };
struct Slot { long key, value; };
struct Pool {
    std::vector<Slot> slots;
    std::vector<long> counts;
    std::unique_ptr<Slot> spare;
    std::array<int, 8> recent;
};
template <typename Count> struct Gauge { Count low, high; void raise() { high += 1; } };

long Shape::area() const { return 0; }
long Square::area() const { return 1; }
Renamed renamed;
Logged logged;
Pool pool;
}  // namespace app
using namespace app;

CASE long by_reference(const Slot &slot) // app::Slot.value
{ return slot.value; }

CASE long first_base(Square *square) // app::Square.id
{ return square->id; }

CASE long hidden(Renamed *one) // app::Renamed.app::Shape::id
{ return one->Shape::id; }

CASE long hiding(Renamed *one) // app::Renamed.id
{ return one->id; }

CASE void second_base(Square *square) // app::Square.references
{ square->references++; }

CASE long vtable(Shape *shape) // app::Shape.<vtable>
{ return shape->area() + 1; }

CASE long beside_virtual_base(Logged *one) // app::Logged.lines
{ return one->lines; }

CASE void method(Gauge<int> &gauge) // app::Gauge<int>.high
{ gauge.raise(); }

CASE long vector_element(std::vector<Slot> &slots, long index) // app::Slot.value
{ return slots[index].value; }

CASE long vector_constant(std::vector<Slot> &slots) // app::Slot.key
{ return slots[2].key; }

CASE long vector_loop(const std::vector<Slot> &slots) // app::Slot.value
{ long sum = 1; for (const auto &slot : slots) sum = sum * 3 + slot.value; return sum; }

CASE void vector_of_numbers(Pool &pool, long index) // app::Pool.counts[i]
{ pool.counts[index]++; }

CASE long unique(std::unique_ptr<Slot> &slot) // app::Slot.key
{ return slot->key; }

CASE long shared(const std::shared_ptr<Square> &square) // app::Square.side
{ return square->side; }

CASE int in_array(Pool &pool, long index) // app::Pool.recent[i]
{ return pool.recent[index]; }

CASE long captured(Slot *slot) // app::Slot.value
{ auto read = [&]() __attribute__((noinline)) { return slot->value; }; return read() + 1; }

// What a lambda captures has the name of the variable.
extern "C" void counts_in_lambda(long index) {
    std::vector<std::atomic<int>> hits(2);
    auto count = [&]() __attribute__((noinline)) { hits[index]++; };
    void (decltype(count)::*volatile call)() const = &decltype(count)::operator();
    (count.*call)();
}

int main() {}
