//! Stand-ins for other processors, on which nothing is measured.

pub(crate) use u8 as Register;

use super::instruction::{Block, Registers};

pub(crate) const IS_SUPPORTED: bool = false;
pub(crate) const CALLEE_SAVED: Registers = 0;

pub(crate) fn set_of(_register: Register) -> Registers {
    0
}

pub(crate) fn decode(_start: u64, _code: &[u8], _with_operands: bool) -> Block {
    Block::default()
}

pub(crate) fn untraceable(_code: &[u8]) -> Option<String> {
    None
}

pub(crate) fn issue(_rounds: u64) -> u64 {
    0
}

pub(crate) fn multiply(_rounds: u64) -> u64 {
    0
}

pub(crate) unsafe fn chase(_base: *const u8, offset: u64, _steps: usize) -> u64 {
    offset
}

pub(crate) fn clock() -> f64 {
    0.0
}

pub(crate) fn flop_rate() -> f64 {
    0.0
}

pub(crate) fn tlb_entries() -> Option<u32> {
    None
}

pub(crate) fn flop_events() -> Vec<(u64, u32)> {
    Vec::new()
}

pub(crate) fn known_loops() -> Vec<super::KnownLoop> {
    Vec::new()
}
