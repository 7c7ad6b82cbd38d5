// After each CASE stand the names of all that it reads and writes in the types declared here.
#![crate_type = "cdylib"]
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

pub struct Stats { hits: AtomicU64, misses: AtomicU64 }
pub struct Slot { key: u64, value: u64 }
pub struct Node { weight: u64, next: Option<Box<Node>> }

#[no_mangle] /* CASE */ pub fn by_reference(stats: &Stats) // cases::Stats.misses
{ stats.misses.fetch_add(1, Relaxed); }

#[no_mangle] /* CASE */ pub fn in_arc(stats: &Arc<Stats>) // cases::Stats.hits
{ stats.hits.store(1, Relaxed); }

#[no_mangle] /* CASE */ pub fn in_box(slot: &mut Box<Slot>) // cases::Slot.value
{ slot.value = 3; }

#[no_mangle] /* CASE */ pub fn in_slice(slots: &[Slot], index: usize) -> u64 // cases::Slot.key
{ slots[index].key }

#[no_mangle] /* CASE */ pub fn in_vec(slots: &Vec<Slot>, index: usize) -> u64 // cases::Slot.value
{ slots[index].value }

#[no_mangle] /* CASE */ pub fn in_option(slot: Option<&Slot>) -> u64 // cases::Slot.value
{ match slot { Some(slot) => slot.value + 1, None => 0 } }

#[no_mangle] /* CASE */ pub fn in_list(node: &Node) -> u64 // cases::Node.next cases::Node.weight
{ match &node.next { Some(next) => next.weight, None => 0 } }

#[no_mangle] /* CASE */ pub fn in_closure(stats: Arc<Stats>) // cases::Stats.misses
{ let count = move || stats.misses.fetch_add(1, Relaxed); count(); std::mem::forget(count); }
