// Names, and the alignment of classes.

namespace outer {
//: outer::Td = p q
typedef struct { char p; int q; } Td;
Td td;
//: outer::Td2 = p q
typedef struct { char p; int q; } Td2;
Td2 td2;
struct Fwd { struct Late; Late *l; enum Kind { A } k; };
//: outer::Fwd::Late = z k
struct Fwd::Late { double z; Kind k; } late;
Fwd fwd;
}
struct In {
//: In::Anon = i j
typedef struct { char i; short j; } Anon; Anon a; union { int u; char w; }; } in;
//: WithAnon = a u w
struct WithAnon { char a; union { int u; char w; }; } with_anon;
//: Chars = a b c d e
struct Chars { char8_t a; char16_t b; char32_t c; wchar_t d; bool e; } chars;
//: Mp = c m
typedef void Fn(); struct Mp { char c; Fn In::*m[2]; } mp;
//: Wider = a: b
struct Wider { unsigned long long a : 40; char b; } wider;
//: EmptyAl =
struct alignas(16) EmptyAl {} empty_al;
//: OnEmptyAl = c
struct OnEmptyAl : EmptyAl { char c; } on_empty_al;
struct B8 { long long b; };
#pragma pack(push, 1)
struct C1 { char c; };
//: PackedDerived = c b
struct PackedDerived : C1, B8 {} packed_derived;
#pragma pack(pop)
