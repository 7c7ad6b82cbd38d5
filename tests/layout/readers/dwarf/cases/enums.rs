// Nested enums, niches, and types with no size.
#![no_std]
//: Outer = A.inner A.x B.y
pub enum Outer { A { inner: Inner, x: u8 }, B { y: u16 }, C }
//: Inner = P.p Q.q
pub enum Inner { P { p: u32 }, Q { q: u8 } }
//: Single = Only.a Only.b
pub enum Single { Only { a: u8, b: u64 } }
//: Cee = A.a B.b
#[repr(C, u8)]
pub enum Cee { A { a: u32 }, B { b: u64 } }
//: Unit =
pub struct Unit;
//: Arr = a z f d
pub struct Arr { pub a: [[u16; 3]; 2], pub z: [u64; 0], pub f: fn(u8) -> u8, pub d: &'static dyn Send }
//: P2 = a b
#[repr(C, packed(2))]
pub struct P2 { pub a: u8, pub b: u64 }
pub enum Plain { X, Y }
pub enum Never {}
//: Has = p n o ph
pub struct Has { pub p: Plain, pub n: Option<Never>, pub o: Option<&'static u8>, pub ph: core::marker::PhantomData<u64> }
//: Big = A.a
#[repr(align(32))]
pub enum Big { A { a: u128 }, B }
//: Gen<u8, 3> = a
pub struct Gen<T, const N: usize> { pub a: [T; N] }
#[no_mangle]
pub fn keep2(_: &Outer, _: &Single, _: &Cee, _: &Unit, _: &Arr, _: &P2, _: &Has, _: &Big, _: &Gen<u8, 3>) {}
