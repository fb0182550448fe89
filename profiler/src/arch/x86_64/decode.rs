//! Decodes machine code into what the analyses need.

pub(crate) use iced_x86::Register;
use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind,
};

use super::mnemonics::traits;
use crate::arch::instruction::{Block, Cell, Op, Precision, Registers, Traits};

// In a set, the general registers, the vectors and the masks come before these.
const X87: Registers = 1 << 56;
const FLAGS: Registers = 1 << 57;
/// The registers that a function keeps for its caller: rbx, rbp, and r12 to r15.
pub(crate) const CALLEE_SAVED: Registers = 0xf028;

/// The set of `register` alone. The stack pointer is left out: processors track it for free.
pub(crate) fn set_of(register: Register) -> Registers {
    match register.full_register() {
        Register::RSP => 0,
        full if full.is_gpr64() => 1 << full.number(),
        full if full.is_vector_register() => 1 << (16 + full.number()),
        full if full.is_k() => 1 << (48 + full.number()),
        full if full.is_st() => X87,
        _ => 0,
    }
}

/// Whether an access reads, and whether it writes. What may stay as it was is also read.
fn directions(access: OpAccess) -> (bool, bool) {
    match access {
        OpAccess::Read | OpAccess::CondRead => (true, false),
        OpAccess::Write => (false, true),
        OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        _ => (false, false),
    }
}

fn add_operands(op: &mut Op, instruction: &Instruction, info: &InstructionInfo) {
    for memory in info.used_memory() {
        let (loads, stores) = directions(memory.access());
        (op.loads, op.stores) = (op.loads | loads, op.stores | stores);
        op.address |= set_of(memory.base()) | set_of(memory.index());
    }
    for used in info.used_registers() {
        let (reads, writes) = directions(used.access());
        op.reads |= if reads { set_of(used.register()) } else { 0 };
        op.writes |= if writes { set_of(used.register()) } else { 0 };
    }
    op.reads |= if instruction.rflags_read() != 0 { FLAGS } else { 0 };
    op.writes |= if instruction.rflags_modified() != 0 { FLAGS } else { 0 };
    if (op.loads || op.stores) && instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
        let scale = instruction.memory_index_scale() as u8;
        let form = (instruction.memory_base(), instruction.memory_index(), scale);
        op.cell = Some(Cell { form, offset: instruction.memory_displacement64() as i64 });
    }
}

/// The lanes that always compute. Those under a mask are counted as the program runs.
fn fixed_lanes(instruction: &Instruction, traits: Traits) -> u64 {
    match (instruction.op_mask(), traits.is_packed, traits.precision) {
        (Register::None, false, _) => 1,
        (Register::None, true, Precision::Single) => instruction.op0_register().size() as u64 / 4,
        (Register::None, true, _) => instruction.op0_register().size() as u64 / 8,
        _ => 0,
    }
}

/// Decodes the block of `code` at `start`. Its operands are left out unless they are asked for.
pub(crate) fn decode(start: u64, code: &[u8], with_operands: bool) -> Block {
    use iced_x86::FlowControl::*;
    let (mut block, mut flow) = (Block::default(), Next);
    let mut factory = with_operands.then(InstructionInfoFactory::new);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let (offset, traits) = ((instruction.ip() - start) as u16, traits(instruction.mnemonic()));
        let mut op = Op { offset, traits, ..Op::default() };
        if let Some(factory) = &mut factory {
            add_operands(&mut op, &instruction, factory.info(&instruction));
        }
        if traits.flops > 0 {
            block.flops.add(op.flops(fixed_lanes(&instruction, traits)), 1);
        }
        block.ops.push(op);
        flow = instruction.flow_control();
        block.target = Some(instruction.near_branch_target()).filter(|&target| target != 0);
    }
    block.ops.shrink_to_fit();
    block.is_call = matches!(flow, Call | IndirectCall);
    block.continues = !matches!(flow, UnconditionalBranch | IndirectBranch | Return);
    block.is_speculative = matches!(flow, ConditionalBranch | IndirectBranch | IndirectCall);
    block
}

/// Describes the instruction that `code` starts with, if it is of a kind that the engine raises
/// SIGILL for even where the processor would run it.
pub(crate) fn untraceable(code: &[u8]) -> Option<String> {
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    // APX adds the REX2 prefix and new maps under EVEX.
    if instruction.mnemonic() == Mnemonic::INVALID {
        return matches!(code, [0xd5 | 0x62, ..]).then(|| format!("the instruction {code:02x?}"));
    }
    let mut features = instruction.cpuid_features().iter().map(|feature| format!("{feature:?}"));
    let feature = features.find(|name| name.starts_with("AMX") || name.contains("FP16"))?;
    Some(format!("{} ({feature})", format!("{:?}", instruction.mnemonic()).to_lowercase()))
}
