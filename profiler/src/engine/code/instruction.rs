//! Decodes machine code into what the analyses need.

use ecost_profile::Flops;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfo, InstructionInfoFactory,
    Mnemonic, OpAccess, OpKind, Register,
};

use super::mnemonics::{Precision, Traits, traits};
use super::{HOT, Node, Place};

/// A set of registers: the general ones, the vectors, the masks, the x87 stack and the flags.
pub(super) type Registers = u64;
pub(super) const REGISTERS: usize = 58;
const X87: Registers = 1 << 56;
const FLAGS: Registers = 1 << 57;
/// The registers that a function keeps for its caller: rbx, rbp, and r12 to r15.
pub(super) const CALLEE_SAVED: Registers = 0xf028;

/// An explicit memory operand, by how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cell {
    pub(super) form: (Register, Register, u8),
    pub(super) offset: i64,
}

impl Cell {
    /// Whether it means another place once `written` have changed.
    pub(super) fn moves_with(self, written: Registers) -> bool {
        (set_of(self.form.0) | set_of(self.form.1)) & written != 0
    }
}

/// One instruction.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::engine) struct Op {
    /// From the start of its block.
    pub(super) offset: u16,
    pub(super) traits: Traits,
    /// The registers that it computes with, that it computes an address from, and that it sets.
    pub(super) reads: Registers,
    pub(super) address: Registers,
    pub(super) writes: Registers,
    pub(super) cell: Option<Cell>,
    pub(super) loads: bool,
    pub(super) stores: bool,
}

impl Op {
    /// Its flops in `lanes` lanes.
    pub(in crate::engine) fn flops(&self, lanes: u64) -> Flops {
        let flops = lanes * u64::from(self.traits.flops);
        let of = |precision| if self.traits.precision == precision { flops } else { 0 };
        Flops {
            single: of(Precision::Single),
            double: of(Precision::Double),
            x87: of(Precision::X87),
        }
    }
}

/// The set of `register` alone. The stack pointer is left out: processors track it for free.
fn set_of(register: Register) -> Registers {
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

pub(super) fn decode(
    place: Place,
    code: &[u8],
    count: u64,
    factory: &mut InstructionInfoFactory,
) -> Node {
    let (ops, flops, end) = (Vec::new(), Flops::default(), place.1 + code.len() as u64);
    let mut node = Node { place, count, ops, flops, flow: FlowControl::Next, end, target: None };
    for instruction in Decoder::with_ip(64, code, place.1, DecoderOptions::NONE) {
        let (offset, traits) =
            ((instruction.ip() - place.1) as u16, traits(instruction.mnemonic()));
        let mut op = Op { offset, traits, ..Op::default() };
        if count >= HOT {
            add_operands(&mut op, &instruction, factory.info(&instruction));
        }
        if traits.flops > 0 {
            node.flops.add(op.flops(fixed_lanes(&instruction, traits)), 1);
        }
        node.ops.push(op);
        node.flow = instruction.flow_control();
        node.target = Some(instruction.near_branch_target()).filter(|&target| target != 0);
    }
    node.ops.shrink_to_fit();
    node
}

/// Describes the instruction that `code` starts with, if it is of a kind that the engine raises
/// SIGILL for even where the processor would run it.
pub(in crate::engine) fn unsupported(code: &[u8]) -> Option<String> {
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    // APX adds the REX2 prefix and new maps under EVEX.
    if instruction.mnemonic() == Mnemonic::INVALID {
        return matches!(code, [0xd5 | 0x62, ..]).then(|| format!("the instruction {code:02x?}"));
    }
    let mut features = instruction.cpuid_features().iter().map(|feature| format!("{feature:?}"));
    let feature = features.find(|name| name.starts_with("AMX") || name.contains("FP16"))?;
    Some(format!("{} ({feature})", format!("{:?}", instruction.mnemonic()).to_lowercase()))
}
