//! Finds what has to be recorded of an instruction.

use ecost_reuse::Special;
use ecost_reuse::report::{Role, STORE};

use crate::dr::ffi::{self, Instr, Opnd, Reg};

/// Instructions that have a memory operand and access nothing, by the start of their names.
const NO_ACCESS: [&str; 9] =
    ["lea", "nop", "prefetch", "clflush", "clwb", "cldemote", "bnd", "vgatherpf", "vscatterpf"];
/// The arithmetic whose flops depend on a mask.
const ARITHMETIC: [&str; 12] = [
    "vadd", "vsub", "vmul", "vdiv", "vsqrt", "vmin", "vmax", "vfm", "vfnm", "vrcp", "vrsqrt",
    "vrange",
];

/// One memory operand.
#[derive(Clone, Copy)]
pub struct Access {
    pub operand: Opnd,
    /// Its position among the instruction's memory operands.
    number: u64,
    stores: bool,
}

/// What one entry, or one special entry with its details, records.
#[derive(Clone, Copy)]
pub enum Probe {
    /// An address. It is `work` if it is a store that a spin-wait would not make.
    Plain {
        access: Access,
        work: bool,
    },
    /// A plain access that needs no entry.
    Implied,
    String {
        special: Special,
        first: Access,
        second: Option<Access>,
    },
    /// A masked move, a gather or a scatter.
    Vector {
        special: Special,
        access: Access,
        mask: Reg,
        element: u8,
    },
    Lanes {
        special: Special,
        mask: Reg,
    },
}

impl Probe {
    /// The operand, size and role of each id that it takes.
    pub fn references(self) -> impl Iterator<Item = [u64; 3]> {
        let describe = |access: Access, role: Role| {
            let role = role as u64 + STORE * u64::from(access.stores);
            [access.number, access.operand.bytes().into(), role]
        };
        let (first, second) = match self {
            Self::Plain { access, .. } => (describe(access, Role::Plain), None),
            Self::Implied => ([0, 0, Role::Plain as u64], None),
            Self::String { first, second, .. } => (describe(first, Role::Varying), second),
            Self::Vector { access, .. } => (describe(access, Role::Varying), None),
            Self::Lanes { .. } => ([0, 0, Role::Lanes as u64], None),
        };
        core::iter::once(first).chain(second.map(|access| describe(access, Role::Varying)))
    }
}

fn starts_with_any(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// The size of `register`, if it is a vector register.
pub fn vector_bytes(register: Reg) -> Option<u32> {
    let kinds = [(ffi::XMM0, 16), (ffi::YMM0, 32), (ffi::ZMM0, 64)].into_iter();
    kinds.into_iter().find(|&(first, _)| (first..first + 32).contains(&register)).map(|kind| kind.1)
}

/// The memory operands, with one that is both read and written given once.
fn accesses(instr: Instr) -> impl Iterator<Item = Access> {
    let is_memory = |operand: &Opnd| ffi::opnd_is_memory_reference(*operand);
    let written = move || instr.destinations().filter(is_memory);
    let is_only_read = move |&read: &Opnd| !written().any(|w| ffi::opnd_same_address(w, read));
    let reads = instr.sources().filter(is_memory).filter(is_only_read).map(|read| (read, false));
    let all = reads.chain(written().map(|operand| (operand, true)));
    all.zip(0..).map(|((operand, stores), number)| Access { operand, number, stores })
}

/// Calls `found` with each probe that `instr` needs.
pub fn find(instr: Instr, mut found: impl FnMut(Probe)) {
    let name = instr.name();
    if starts_with_any(name, &NO_ACCESS) && name != b"leave" {
        return;
    }
    let mut accesses = accesses(instr);
    if ffi::instr_is_rep_string_op(instr) {
        if let Some(first) = accesses.next() {
            let (second, bytes) = (accesses.next(), first.operand.bytes() as u8);
            let special = Special::String { operands: 1 + u8::from(second.is_some()), bytes };
            found(Probe::String { special, first, second });
        }
        return;
    }
    let vector = name.starts_with(b"v").then(|| Vector::of(instr, name)).flatten();
    for access in accesses {
        let plain = || Probe::Plain { access, work: is_work(instr, access) };
        found(vector.as_ref().and_then(|vector| vector.probe(access)).unwrap_or_else(plain));
    }
    if let Some(Vector { mask, lanes, .. }) = vector
        && starts_with_any(name, &ARITHMETIC)
    {
        found(Probe::Lanes { special: Special::Lanes { lanes }, mask });
    }
}

fn is_work(instr: Instr, Access { operand, stores, .. }: Access) -> bool {
    let is_atomic = ffi::instr_get_prefix_flag(instr, ffi::PREFIX_LOCK) || instr.name() == b"xchg";
    let is_local = ffi::opnd_is_base_disp(operand)
        && matches!(ffi::opnd_get_base(operand), ffi::RSP | ffi::RBP)
        && ffi::opnd_get_index(operand) == 0;
    stores && !is_atomic && !is_local
}

/// A vector instruction with a mask.
struct Vector {
    name: &'static [u8],
    mask: Reg,
    /// The size of its widest register.
    width: u32,
    element: u8,
    lanes: u8,
}

impl Vector {
    fn of(instr: Instr, name: &'static [u8]) -> Option<Self> {
        let sources = || instr.sources().filter_map(Opnd::register);
        let mask = sources().find(|register| (ffi::K0 + 1..ffi::K0 + 8).contains(register));
        let takes_vector_mask = ["vmaskmovp", "vpmaskmov", "vgather", "vpgather"];
        let mask = mask
            .or_else(|| sources().next().filter(|_| starts_with_any(name, &takes_vector_mask)))?;
        let element = match name {
            [.., b'u', b'8'] => 1,
            [.., b'1', b'6'] => 2,
            [.., b'p' | b's', b'd'] | [.., b'6', b'4'] | [.., b'q'] => 8,
            _ => 4,
        };
        let registers = sources().chain(instr.destinations().filter_map(Opnd::register));
        let width = registers.filter_map(vector_bytes).max()?;
        let is_scalar = matches!(name, [.., b's', b's' | b'd']);
        let lanes = if is_scalar { 1 } else { (width / u32::from(element)) as u8 };
        Some(Self { name, mask, width, element, lanes })
    }

    /// The probe for `access`, if the mask decides which of its bytes are touched.
    fn probe(&self, access: Access) -> Option<Probe> {
        let Self { name, mask, element, .. } = *self;
        let special = if ffi::opnd_is_vsib(access.operand) {
            let kind = name.iter().position(|&letter| letter == b'r')?;
            let wide = name.get(kind + 1) == Some(&b'q');
            let width = self.width.max(vector_bytes(ffi::opnd_get_index(access.operand))?);
            let lanes = (width / if wide { 8 } else { u32::from(element) }) as u8;
            let scale = ffi::opnd_get_scale(access.operand).max(1) as u8;
            Special::Gather { lanes, bytes: element, wide, scale }
        } else if starts_with_any(name, &["vmovdq", "vmovap", "vmovup", "vmaskmovp", "vpmaskmov"]) {
            Special::Masked { lanes: self.lanes, bytes: element }
        } else {
            return None;
        };
        Some(Probe::Vector { special, access, mask, element })
    }
}
