// Complex numbers, vectors and atomics.
// needs: dwarf
//: struct cd = c d l
struct cd { char c; _Complex double d; _Complex long double l; } cd;
//: struct ci = c d
struct ci { char c; _Complex int d; } ci;
typedef char v8 __attribute__((vector_size(8)));
typedef char v32 __attribute__((vector_size(32)));
//: struct vv = c v
struct vv { char c; v8 v; } vv;
//: struct vw = c v ~align
struct vw { char c; v32 v[2]; } vw;
struct three { char t[3]; };
//: struct at3 = c a d ~align
struct at3 { char c; _Atomic struct three a; char d; } at3;
//: struct at8 = c a ~align
struct at8 { char c; _Atomic long long a; } at8;
//: struct atd = a
struct atd { _Atomic double a; } atd;
