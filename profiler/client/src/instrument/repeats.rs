//! Finds the accesses that need no entry, because their neighbours in the block touch their lines.
//!
//! They are close reuses, whose number follows from the count of their block.

use super::probes::Probe;
use super::registers::set_of;
use super::x86::Memory;
use crate::dr::ffi::{self, Instr, Opnd};

/// Whether the next access is the same as this one, as when a value is read and then written.
fn is_same(between: &[Instr], first: Opnd, second: Opnd) -> bool {
    let Memory { base, index, .. } =
        if ffi::opnd_is_base_disp(first) { Memory::of(first) } else { Memory::default() };
    let written = between.iter().flat_map(|instr| instr.destinations()).filter_map(Opnd::register);
    ffi::opnd_same_address(first, second)
        && first.bytes() == second.bytes()
        && written.map(set_of).all(|set| set & (set_of(base) | set_of(index)) == 0)
}

/// Which way an instruction moves the stack pointer, if its only access is to the word there.
fn stack_step(instr: Instr) -> Option<i8> {
    let is_whole = |operand: Option<Opnd>| matches!(operand.and_then(Opnd::register), Some(r @ ffi::RAX..=ffi::R15) if r != ffi::RSP);
    match instr.name() {
        b"push" if is_whole(instr.sources().next()) => Some(-1),
        b"call" if ffi::instr_is_near_call_direct(instr) => Some(-1),
        b"pop" if is_whole(instr.destinations().next()) => Some(1),
        b"ret" => Some(1),
        _ => None,
    }
}

/// Turns the probes that need no entry into [`Probe::Implied`]: a repeat of the access before, and
/// the inner ones of a row of pushes or of pops that spans at most two lines. The last of such a
/// row takes any miss of the second line.
pub fn mark(instructions: &[Instr], probes: &mut [(usize, Probe)]) {
    let follows = |from: usize, to: usize| {
        let moves_stack = |&instr: &Instr| {
            instr.destinations().filter_map(Opnd::register).any(|r| set_of(r) == set_of(ffi::RSP))
        };
        let step = stack_step(instructions[from]);
        step.is_some()
            && step == stack_step(instructions[to])
            && !instructions[from + 1..to].iter().any(moves_stack)
    };
    let mut kept = 0;
    for number in 1..probes.len() {
        let [(start, first), (before, _), (position, probe)] =
            [kept, number - 1, number].map(|number| probes[number]);
        let (Probe::Plain { access: earlier, work }, Probe::Plain { access, work: more }) =
            (first, probe)
        else {
            kept = number;
            continue;
        };
        let is_inner = |&(next, _): &(usize, Probe)| {
            number - kept < 7 && follows(before, position) && follows(position, next)
        };
        if probes.get(number + 1).is_some_and(is_inner)
            || is_same(&instructions[start..position], earlier.operand, access.operand)
        {
            probes[kept].1 = Probe::Plain { access: earlier, work: work || more };
            probes[number].1 = Probe::Implied;
        } else {
            kept = number;
        }
    }
}
