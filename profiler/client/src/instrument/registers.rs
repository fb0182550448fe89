//! Which registers and flags a block leaves free.

use alloc::vec::Vec;

use crate::dr::ffi::{self, Instr, Opnd, Reg};

/// A set of general registers.
pub type Set = u32;

/// The set of `register` alone, or the empty set if it is not a general register.
pub fn set_of(register: Reg) -> Set {
    if ffi::reg_is_gpr(register) { 1 << ffi::reg_to_pointer_sized(register) } else { 0 }
}

/// All of them but the stack pointer.
const BORROWABLE: Set = 0x1_fffe & !(1 << ffi::RSP);

/// What one instruction does with the general registers.
#[derive(Clone, Copy)]
pub struct Use {
    /// Those that it reads or writes.
    pub named: Set,
    /// Those that are overwritten, here or later in the block, before they are read.
    pub dead: Set,
}

fn named_in(operand: Opnd) -> Set {
    if ffi::opnd_is_base_disp(operand) {
        set_of(ffi::opnd_get_base(operand)) | set_of(ffi::opnd_get_index(operand))
    } else {
        operand.register().map_or(0, set_of)
    }
}

/// The registers among the operands of `instr`.
pub fn named_by(instr: Instr) -> Set {
    instr.sources().chain(instr.destinations()).map(named_in).fold(0, |a, b| a | b)
}

/// The [`Use`] of each instruction, and one for the end of the block, which names every register.
pub fn uses(instructions: &[Instr]) -> Vec<Use> {
    let mut uses = alloc::vec![Use { named: Set::MAX, dead: 0 }; instructions.len() + 1];
    for (position, &instr) in instructions.iter().enumerate().rev() {
        if ffi::instr_is_cti(instr)
            || ffi::instr_is_syscall(instr)
            || ffi::instr_is_interrupt(instr)
        {
            continue;
        }
        let overwrites =
            matches!(instr.name(), b"mov" | b"lea" | b"pop" | b"movzx" | b"movsx" | b"movsxd");
        let (mut read, mut overwritten) = (instr.sources().map(named_in).fold(0, |a, b| a | b), 0);
        for operand in instr.destinations() {
            match operand.register() {
                Some(ffi::RAX..=ffi::R15D) if overwrites => overwritten |= named_in(operand),
                _ => read |= named_in(operand),
            }
        }
        if instr.name() == b"xor"
            && let [Some(first @ ffi::RAX..=ffi::R15D), Some(second)] =
                [0, 1].map(|number| instr.sources().nth(number).and_then(Opnd::register))
            && first == second
        {
            (read, overwritten) = (0, set_of(first));
        }
        let dead = (uses[position + 1].dead | overwritten) & !read;
        uses[position] = Use { named: read | overwritten, dead };
    }
    uses
}

/// How many of the registers that could be borrowed none of `uses` names.
pub fn unnamed(uses: &[Use]) -> u32 {
    uses.iter().fold(BORROWABLE, |free, each| free & !each.named).count_ones()
}

/// Picks a register outside `taken`. It is one that stays free through the first `span` of `uses`,
/// or else as long as any; among those, a dead one.
pub fn choose(uses: &[Use], span: usize, taken: Set) -> Reg {
    let mut free = BORROWABLE & !taken;
    for next in uses.iter().take(span) {
        if free & !next.named == 0 {
            break;
        }
        free &= !next.named;
    }
    let best = if free & uses[0].dead != 0 { free & uses[0].dead } else { free };
    best.ilog2() as Reg
}

/// Whether the block overwrites all arithmetic flags before it reads any.
pub fn flags_are_dead(instructions: &[Instr]) -> bool {
    let mut live = ffi::FLAGS_READ;
    for &instr in instructions {
        let flags = ffi::instr_get_arith_flags(instr, ffi::QUERY_DEFAULT);
        if flags & live != 0 {
            return false;
        }
        // Shifts, rotations and string comparisons leave the flags alone when their count is zero.
        if !matches!(instr.name(), [b's', b'h' | b'a' | b'y', ..] | [b'r', b'o' | b'c' | b'e', ..])
        {
            live &= !(flags >> ffi::FLAGS_WRITE_SHIFT);
        }
        if live == 0 {
            return true;
        }
    }
    false
}
