// Packing, alignment and typedefs at their edges.

//: struct p6 = a b
struct __attribute__((packed)) p6 { int a; short b; } p6;
//: struct under = a
struct __attribute__((aligned(2))) under { long a; } under;
//: struct pa = a b ~align
struct __attribute__((packed, aligned(2))) pa { int a; int b; } pa;
//: struct pa2 = c a
struct __attribute__((packed)) pa2 { char c; int a __attribute__((aligned(2))); } pa2;
//: struct um = c a
struct um { char c; long a __attribute__((aligned(2))); } um;
typedef long long low __attribute__((aligned(4)));
//: struct lowered = c a
struct lowered { int c; low a; } lowered;
//: first = v
//: second = v
typedef struct { int v; } first; typedef struct { int v; } second;
first f1; second f2;
//: c_td = k
typedef const volatile struct { short k; } c_td;
c_td c_td_o;
//: both_a = n
//: both_b = n
typedef struct { long n; } both_a, both_b;
both_a ba; both_b bb;
//: struct flex2 = n m[]
struct flex2 { char n; long m[][3]; } flex2;
//: struct b256 = a b c
struct b256 { char a[256]; char b[65536]; char c[255]; } b256;
struct outer_c {
//: struct inner_c = i
  struct inner_c { int i; } in; } outer_c;
//: struct pbits = a: b: c
struct __attribute__((packed)) pbits { unsigned a : 8; unsigned b : 32; char c; } pbits;
//: struct pbits2 = a: b: c:
struct __attribute__((packed)) pbits2 { char a : 4; unsigned b : 32; unsigned long long c : 64; } pbits2;
//: struct onlybits = a:
struct onlybits { long long a : 3; } onlybits;
//: union pu = a b
union __attribute__((packed)) pu { int a; char b[5]; } pu;
//: struct zero = z
struct zero { long z[0]; } zero;
//: struct fl = c a
struct fl { char c; long a[0] __attribute__((aligned(64))); } fl;
//: struct e64 = c e
enum big { BIG = 1ULL << 40 };
struct e64 { char c; enum big e; } e64;
//: struct p3 = a b c
struct __attribute__((packed)) p3 { short a; int b; short c; } p3;
//: struct pgap = a: b
struct __attribute__((packed)) pgap { unsigned char a : 3, : 5; char : 8; int b; char : 8; } pgap;
