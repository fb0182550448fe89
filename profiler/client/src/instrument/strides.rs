//! Finds the loops whose addresses follow from the registers that they start with.

use alloc::vec::Vec;

use ecost_reuse::Special;

use super::probes::Probe;
use super::registers::set_of;
use super::x86::Memory;
use crate::dr::ffi::{self, Instr, Opnd, Reg};

/// A reference that moves by the same amount in every turn.
pub struct Strided {
    /// Its operand, and what to add to that before the loop to get its first address.
    pub operand: Opnd,
    pub lead: i32,
    /// What gives its stride as an address.
    pub stride: Memory,
    pub is_work: bool,
}

/// What is added to a register: a constant, and perhaps a register that does not change.
#[derive(Clone, Copy, Default)]
struct Growth {
    constant: i32,
    register: Reg,
}

fn writes(instr: Instr, register: Reg) -> bool {
    instr.destinations().filter_map(Opnd::register).any(|to| set_of(to) == set_of(register))
}

/// How `register` grows in the first `length` instructions of `body`, if all they do is add to it.
fn growth(body: &[Instr], length: usize, register: Reg) -> Option<Growth> {
    let mut growth = Growth::default();
    let is_fixed = |other| !body.iter().any(|&instr| writes(instr, other));
    for &instr in body[..length].iter().filter(|&&instr| register != 0 && writes(instr, register)) {
        let (from, to) = instr.sources().zip(instr.destinations()).next()?;
        let constant = ffi::opnd_is_immed_int(from).then(|| ffi::opnd_get_immed_int(from));
        let more = match (instr.name(), constant, from.register()) {
            _ if to.register() != Some(register) => return None,
            (b"add", Some(constant), _) => constant,
            (b"sub", Some(constant), _) => -constant,
            (b"inc", ..) => 1,
            (b"dec", ..) => -1,
            (b"add", _, Some(other)) if growth.register == 0 && is_fixed(other) => {
                growth.register = other;
                0
            }
            (b"lea", ..) if ffi::opnd_is_base_disp(from) => match Memory::of(from) {
                Memory { base, index: 0, offset, .. } if base == register => offset.into(),
                _ => return None,
            },
            _ => return None,
        };
        growth.constant = growth.constant.checked_add(more.try_into().ok()?)?;
    }
    Some(growth)
}

/// How the address of `operand` grows in the first `length` instructions of `body`.
fn movement(body: &[Instr], length: usize, operand: Opnd) -> Option<Memory> {
    if !ffi::opnd_is_base_disp(operand) {
        return Some(Memory::default());
    }
    let Memory { base, index, scale, offset, .. } = Memory::of(operand);
    if base.max(index) > ffi::R15 {
        return None;
    }
    let (base, index) = (growth(body, length, base)?, growth(body, length, index)?);
    let constant = index.constant.checked_mul(scale as i32)?.checked_add(base.constant)?;
    offset.checked_add(constant)?;
    let moved = Memory { index: index.register, scale, ..Memory::at(base.register, constant) };
    (index.register != ffi::RSP).then_some(moved)
}

/// The `probes` of a loop's `body`, if all of them are strided.
pub fn find(body: &[Instr], probes: &[(usize, Probe)]) -> Option<Vec<Strided>> {
    let strided = |&(position, probe): &(usize, Probe)| {
        let Probe::Plain { access, work: is_work } = probe else { return None };
        let operand = access.operand;
        let stride = movement(body, body.len(), operand)?;
        let lead = movement(body, position, operand).filter(|m| (m.base, m.index) == (0, 0))?;
        Some(Strided { operand, lead: lead.offset, stride, is_work })
    };
    (probes.len() <= Special::MOST_STRIDED).then(|| probes.iter().map(strided).collect())?
}
