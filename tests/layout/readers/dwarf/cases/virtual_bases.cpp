// Virtual bases. The "//:" lines name what the layout scorer checks against the compiler.

struct Root { int shared; };

// A nearly empty base shares the vtable pointer of the first class that claims it.
struct Face { virtual void f() {} };
//: OnFace = a
struct OnFace : virtual Face { int a; } on_face;
struct Also : virtual Face { char b; };
//: Both = a b c
struct Both : OnFace, Also { char c; } both;

// Virtual bases of virtual bases, some aligned more strictly than what derives from them.
struct Mid : virtual Root { char mid; };
//: Nested = mid shared n
struct Nested : virtual Mid { short n; } nested;
struct Wide { long double w; };
struct OnWide : virtual Wide { char x; };
struct Pre { virtual void g() {} char p; };
//: Far = p x w z
struct Far : Pre, OnWide { char z; } far;
//: Deep = x w mid shared d
struct Deep : virtual OnWide, virtual Mid { char d; } deep;

// Empty bases go to offset 0, unless one of their class is there.
struct E {};
struct E2 : E {};
//: Empties = e shared
struct Empties : virtual E, virtual E2, virtual Root { char e; } empties;
struct HasE : E { char h; };
//: Clash = h k
struct Clash : virtual E, virtual E2, virtual HasE { long k; } clash;

// Only a POD keeps its tail padding.
struct Pod { int wide; char narrow; };
class NonPod { int w2; char n2; };
struct Init { int w3 = 1; char n3; };
struct Ctor { Ctor() {} int w4; char n4; };
struct Dflt { Dflt() = default; int w5; char n5; };
struct One { char one; };
//: T1 = wide narrow one
struct T1 : virtual Pod, virtual One {} t1;
//: T2 = w2 n2 one
struct T2 : virtual NonPod, virtual One {} t2;
//: T3 = w3 n3 one
struct T3 : virtual Init, virtual One {} t3;
//: T4 = w4 n4 one
struct T4 : Ctor, virtual One {} t4;
//: T5 = w5 n5 one
struct T5 : Dflt, virtual One {} t5;
//: T6 = wide narrow one
struct T6 : Pod, virtual One {} t6;

// Chains of primary bases, and one that a derived class takes over.
struct Face2 : virtual Face { virtual void h() {} };
struct Face3 : virtual Face2 { int f3; };
//: Chain = p f3 shared ch
struct Chain : Pre, virtual Face3, virtual Root { char ch; } chain;
//: Steal = a s shared
struct Steal : virtual OnFace, virtual Root { char s; } steal;
//: Holder = m held after
struct Holder { char m; Nested held; char after; } class_holder;

// Forced alignment and packing.
struct alignas(32) Big { char big; };
struct OnBig : virtual Big { char ob; };
//: OverBig = p ob big o
struct OverBig : Pre, virtual OnBig { char o; } over_big;
struct alignas(32) Aligned : virtual Root { char al; };
//: OverAligned = al shared oa
struct OverAligned : virtual Aligned { char oa; } over_aligned;
#pragma pack(push, 2)
//: Packed = pk shared ~align
struct Packed : virtual Root { char pk; } packed;
#pragma pack(pop)

//: Twice = Mid::mid shared tw
struct Twice : virtual Mid, virtual Root { char tw; } twice;
typedef struct { int td; } Td;
//: OnTd = td
struct OnTd : virtual Td {} on_td;
template <class T> struct Tm : virtual Root { T t; };
//: Tm<char> = t shared
Tm<char> tm1;

// An unnamed bit-field has no debug entry, but the next base may not lie on it.
struct Reserved { Reserved() {} char used; int : 20; };
struct Follower { char next; };
//: AfterReserved = own used next
struct AfterReserved : virtual Reserved, virtual Follower { long own; } after_reserved;
