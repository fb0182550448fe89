//! What the instrumentation saw.

use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};

/// An instruction, known by its place in a module and never by its address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// An index into the profile's modules.
    pub module: u32,
    /// The offset from the module's load address.
    pub offset: u64,
    /// The function around it, demangled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The source file, where there is debug information.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line in that file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// One memory operand of one instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// An index into the profile's sites.
    pub site: u32,
    /// Which of the instruction's memory operands this is.
    pub operand: u8,
    /// Whether it writes. A read-modify-write is one access that writes.
    pub store: bool,
    /// The operand's size.
    pub bytes: u16,
}

/// How well the hardware can hide a reference's latency.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// Moves to a neighbouring line, if it moves at all.
    #[default]
    Sequential,
    /// Moves by a constant stride of more than a line.
    Strided,
    /// Jumps about, but its next address does not wait for its last result.
    Irregular,
    /// Jumps about, and its address comes from what it loaded before: pointer chasing.
    Dependent,
}

impl std::fmt::Display for Class {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Sequential => "sequential",
            Self::Strided => "strided",
            Self::Irregular => "irregular",
            Self::Dependent => "dependent",
        })
    }
}

/// Reuses at similar distances, as `[mean distance, count]`.
///
/// A distance is the number of other lines touched since the last use of the line, so an access
/// misses a fully associative LRU cache of C lines exactly when its distance is C or more.
/// Distances under 16 have a bin each; above, there are eight bins to the octave. Distance 0 also
/// stands for those under 8, and for reuses within 16 accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Bin(pub f64, pub u64);

impl Serialize for Bin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 as u32 {
            whole if f64::from(whole) == self.0 => (whole, self.1).serialize(serializer),
            _ => (self.0, self.1).serialize(serializer),
        }
    }
}

/// What one reference did in one run, summed over threads and processes.
///
/// A run has many, so each is stored as an array of its fields in this order.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Accesses {
    /// An index into the profile's references.
    pub reference: u32,
    /// How often it ran.
    pub count: u64,
    /// First touches of a line, by the thread.
    pub cold: u64,
    /// Its access class.
    pub class: Class,
    /// The dominant step in bytes from one execution to the next, or 0 if there is none.
    pub stride: i64,
    /// Distances within each thread, ascending, as a private cache sees them.
    pub bins: Vec<Bin>,
    /// For a process with several threads, its first touches and its distances among the accesses
    /// of all of them, as a shared cache sees them.
    #[serde(default)]
    pub shared: Option<(u64, Vec<Bin>)>,
}

impl Serialize for Accesses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_seq(None)?;
        for number in [self.reference.into(), self.count, self.cold] {
            row.serialize_element(&number)?;
        }
        row.serialize_element(&self.class)?;
        row.serialize_element(&self.stride)?;
        row.serialize_element(&self.bins)?;
        self.shared.iter().try_for_each(|shared| row.serialize_element(shared))?;
        row.end()
    }
}

/// What one basic block did in one run, as totals over its executions.
///
/// A run has many, so each is stored as an array of its fields in this order.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Block {
    /// The site of its first instruction.
    pub site: u32,
    /// Instructions executed.
    pub instructions: u64,
    /// Floating-point operations.
    pub flops: u64,
    /// How often a simulated branch predictor chose the wrong successor.
    #[serde(default)]
    pub mispredicted: u64,
    /// The cycles that a nominal out-of-order core needs when every load hits L1 and every branch
    /// is predicted: the longer of issue time and the loop-carried dependence chain.
    #[serde(default)]
    pub cycles: u64,
    /// The part of those cycles by which the chain exceeds issue time.
    #[serde(default)]
    pub chained: u64,
    /// How often that chain began anew, as a sum does for each row of a matrix.
    #[serde(default)]
    pub restarts: u64,
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { site, instructions, flops, mispredicted, cycles, chained, restarts } = self;
        match chained {
            0 => (site, instructions, flops, mispredicted, cycles).serialize(serializer),
            _ => (site, instructions, flops, mispredicted, cycles, chained, restarts)
                .serialize(serializer),
        }
    }
}

/// Floating-point operations by precision. A fused multiply-add is two, in each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flops {
    /// On 32-bit values.
    pub single: u64,
    /// On 64-bit values.
    pub double: u64,
    /// On the x87 unit, which hardware flop counters do not see.
    pub x87: u64,
}

impl Flops {
    /// All precisions together.
    pub fn total(&self) -> u64 {
        self.single.saturating_add(self.double).saturating_add(self.x87)
    }

    /// Adds `other`, `times` over.
    pub fn add(&mut self, other: Self, times: u64) {
        self.single += other.single * times;
        self.double += other.double * times;
        self.x87 += other.x87 * times;
    }
}

/// The work of one thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// Its process image, numbered from 0 in order of start.
    pub process: u32,
    /// Its MPI rank, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Instructions executed, without spin-waits.
    pub instructions: u64,
    /// Floating-point operations.
    pub flops: u64,
}

/// The communication of one MPI rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rank {
    /// Its number in `MPI_COMM_WORLD`.
    pub rank: u32,
    /// Point-to-point messages sent.
    pub messages: u64,
    /// The bytes in them.
    pub message_bytes: u64,
    /// Collective calls.
    pub collectives: u64,
    /// The bytes that it contributed to them.
    pub collective_bytes: u64,
}

/// One instrumented run. Totals are over all threads and processes, without spin-waits and
/// without an MPI launcher's own work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// Whether distances were sampled. Counts are then scaled to the whole run.
    pub sampled: bool,
    /// Instructions executed; a `rep` instruction counts once.
    pub instructions: u64,
    /// Floating-point operations.
    pub flops: Flops,
    /// Distinct lines touched, summed over process images.
    pub footprint_lines: u64,
    /// The work of each thread.
    pub threads: Vec<Thread>,
    /// The communication of each MPI rank.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<Rank>,
    /// The blocks that ran.
    pub blocks: Vec<Block>,
    /// The references that ran.
    pub accesses: Vec<Accesses>,
}
