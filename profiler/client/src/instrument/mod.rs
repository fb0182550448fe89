//! Adds to each block the code that counts it and writes its entries.

pub mod detour;
mod emit;
mod probes;
mod registers;
mod repeats;
mod strides;
mod x86;

use alloc::vec::Vec;

use ecost_reuse::report::Role;

use crate::blocks::BLOCKS;
use crate::buffer::Slot;
use crate::dr::ffi::{self, Context, Instr, InstrList};
use crate::{dr, mpi, thread};
use emit::Course;

pub extern "C" fn on_block(
    context: Context,
    _tag: usize,
    list: InstrList,
    _: bool,
    _: bool,
) -> u32 {
    let instructions: Vec<Instr> = list.instructions().collect();
    let (Some(&first), Some(&last)) = (instructions.first(), instructions.last()) else {
        return ffi::EMIT_DEFAULT;
    };
    let start = ffi::instr_get_app_pc(first);
    let end = ffi::instr_get_app_pc(last) + ffi::instr_length(context, last) as usize;
    let mut probes = Vec::new();
    let mut references = Vec::new();
    for (position, &instr) in instructions.iter().enumerate() {
        let offset = (ffi::instr_get_app_pc(instr) - start) as u64;
        probes::find(instr, |probe| {
            references.extend(probe.references().map(|[a, b, c]| [offset, a, b, c]));
            probes.push((position, probe));
        });
    }
    if references.is_empty() {
        references.push([0, 0, 0, Role::Empty as u64]);
    }
    let code = dr::read_bytes(start, end - start);
    let Some(block) = BLOCKS.with(|blocks| blocks.register(start, &code, &references)) else {
        return ffi::EMIT_STORE_TRANSLATIONS;
    };
    let mut course = course(last, start, end);
    if let Some(function) = mpi::function_at(start) {
        list.call_with(context, first, thread::on_mpi_call, function);
    } else if instructions.iter().any(|&instr| ffi::instr_get_opcode(instr) == ffi::OP_PAUSE) {
        list.call(context, Some(first), thread::on_wait);
        // Every turn of a loop must come to the call.
        course = Course::Anywhere;
    }
    emit::instrument(context, list, &instructions, &mut probes, &block, course);
    // To translate a fault, the engine otherwise has the block instrumented again, which must then
    // come out the same. Generated code may have changed by then.
    if block.is_generated { ffi::EMIT_STORE_TRANSLATIONS } else { ffi::EMIT_DEFAULT }
}

/// Where the block that ends with `last` can lead.
fn course(last: Instr, start: usize, end: usize) -> Course {
    /// The conditions that comparing two unequal addresses can meet: all but `o`, `e`, `p`, `np`.
    const SIMPLE: u32 = 0b1111_0011_1110_1110;
    if !ffi::instr_is_cbr(last)
        && !ffi::instr_is_near_ubr(last)
        && !ffi::instr_is_near_call_direct(last)
    {
        return Course::Anywhere;
    }
    let (opcode, target) = (ffi::instr_get_opcode(last), ffi::instr_get_branch_target_pc(last));
    let is_ahead = |pc: usize| pc > start && pc >> 12 == start >> 12;
    match opcode - if opcode < ffi::OP_JO { ffi::OP_JO_SHORT } else { ffi::OP_JO } {
        _ if is_ahead(end) && is_ahead(target) => Course::Forward,
        condition @ 0..16 if target == start && SIMPLE >> condition & 1 != 0 => {
            Course::Loop(condition)
        }
        _ => Course::Anywhere,
    }
}

/// Gives the program back the registers that were borrowed where it was interrupted.
pub extern "C" fn on_restore(context: Context, _: bool, state: &ffi::Restore) -> bool {
    if !state.raw_is_valid || state.cache_start == 0 {
        return true;
    }
    // SAFETY: the engine says that the raw state is valid.
    let end = unsafe { (*state.raw).pc };
    let slots = [Slot::SavedCursor, Slot::SavedScratch];
    let saved = saved_registers(context, state.cache_start..end, slots);
    for (slot, register) in slots.into_iter().zip(saved) {
        if let Some(register) = register {
            // SAFETY: the engine gives the program's state to be corrected.
            unsafe { ffi::reg_set_value(register, state.program, thread::saved(context, slot)) };
        }
    }
    true
}

/// The register that each of `slots` holds once the instrumented `code` has run.
fn saved_registers(
    context: Context,
    code: core::ops::Range<usize>,
    slots: [Slot; 2],
) -> [Option<ffi::Reg>; 2] {
    let (mut saved, mut pc) = ([None; 2], code.start);
    let instr = ffi::instr_create(context);
    while code.contains(&pc) {
        ffi::instr_reset(context, instr);
        // SAFETY: the address is that of an instruction in the code cache.
        pc = unsafe { ffi::decode(context, pc, instr) };
        if !matches!(ffi::instr_get_opcode(instr), ffi::OP_MOV_LD | ffi::OP_MOV_ST) {
            continue;
        }
        let Some((to, from)) = instr.destinations().zip(instr.sources()).next() else { continue };
        for (slot, register) in slots.iter().zip(&mut saved) {
            if ffi::opnd_same_address(to, slot.operand(context)) {
                *register = from.register();
            } else if ffi::opnd_same_address(from, slot.operand(context)) {
                *register = None;
            }
        }
    }
    // SAFETY: it is in no list, and is not used again.
    unsafe { ffi::instr_destroy(context, instr) };
    saved
}
