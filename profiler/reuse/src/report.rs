//! The file in which a process image reports to the profiler.
//!
//! It is a sequence of records, each a kind, a list of numbers and a string of bytes. The client is
//! embedded in the profiler that reads it, so the format has no version.

use alloc::vec::Vec;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a record holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $name,)* }
        const KINDS: &[Kind] = &[$(Kind::$name,)*];
    };
}

kinds! {
    /// Start time in microseconds, whether forked, and whether an MPI launcher; the program's name.
    Image,
    /// The rank that the environment gives.
    Rank,
    /// Its number; its path.
    Module,
    /// First id, module and offset, then four numbers for each id: the instruction's offset in the
    /// block, the operand, the size, and a [`Role`] plus [`STORE`]; the machine code.
    Block,
    /// Its number, and whether it is a `vfork` child. The records down to `Region` that follow
    /// are its own, and add to any that it made before.
    Thread,
    /// A block's first id, and its executions.
    Count,
    /// An id, then a count and a sum of distances for each bin that its far accesses had until
    /// sampling began.
    Exact,
    /// The same for those in bursts.
    Burst,
    /// An id, and all its accesses in bursts.
    InBursts,
    /// As `Exact`, for sampled lines and in sampled lines, since sampling began.
    Sampled,
    /// Sampling begins: the counts and totals so far are those of the exact accesses.
    Sampling,
    /// A second thread is about to start: the distances so far hold for a shared cache too.
    SecondThread,
    /// The id of a [`Role::Varying`] or [`Role::Lanes`], and its accesses or active lanes.
    Total,
    /// An id and its [`Steps`](crate::Steps): moves, repeated, short, and the stride as a `u32`.
    Steps,
    /// A block's first id, executions seen, and mispredictions among them.
    Branch,
    /// Messages and their bytes, then collective calls and their bytes.
    Mpi,
    /// The number of a region of lines; a bit for each line that was touched.
    Region,
    /// As `Sampled`, among the sampled lines of all threads, once there are several.
    Shared,
    /// The process is about to call `exec`: whether it is a `vfork` child, and its other threads.
    Exec,
    /// The last `exec` failed: whether in a `vfork` child.
    Resume,
    /// An instruction raised SIGILL; its bytes.
    Illegal,
    /// Some code ran uninstrumented, because the ids ran out.
    Overflow,
    /// The image exited.
    End,
}

/// What an id stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One access for each execution of the block.
    Plain,
    /// Any number of accesses for each execution.
    Varying,
    /// The mask of an arithmetic instruction.
    Lanes,
    /// Nothing but its block.
    Empty,
}

/// Added to a [`Role`] that writes.
pub const STORE: u64 = 4;

impl Role {
    /// The role in a number from a `Block` record.
    pub fn of(number: u64) -> Self {
        [Self::Plain, Self::Varying, Self::Lanes, Self::Empty][(number % STORE) as usize]
    }
}

/// Appends one record to `out`.
pub fn write(out: &mut Vec<u8>, kind: Kind, numbers: &[u64], bytes: &[u8]) {
    let head = [kind as u64, numbers.len() as u64, bytes.len() as u64];
    for mut number in head.into_iter().chain(numbers.iter().copied()) {
        while number >= 128 {
            out.push(number as u8 | 128);
            number >>= 7;
        }
        out.push(number as u8);
    }
    out.extend_from_slice(bytes);
}

/// Takes one record off `input`, with its numbers into `numbers`. A torn record gives `None`.
pub fn read<'a>(input: &mut &'a [u8], numbers: &mut Vec<u64>) -> Option<(Kind, &'a [u8])> {
    let mut rest = *input;
    let mut number = || {
        let length = rest.iter().take(10).position(|&byte| byte < 128)? + 1;
        let digits = rest.split_off(..length)?.iter().rev();
        Some(digits.fold(0, |number, &digit| number << 7 | u64::from(digit & 127)))
    };
    let (kind, count, length) = (*KINDS.get(number()? as usize)?, number()?, number()?);
    numbers.clear();
    for _ in 0..count {
        numbers.push(number()?);
    }
    let bytes = rest.split_off(..length as usize)?;
    *input = rest;
    Some((kind, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_unless_it_is_cut() {
        let (mut file, mut numbers) = (Vec::new(), Vec::new());
        let written = [0, 127, 128, 1 << 40, u64::MAX];
        write(&mut file, Kind::End, &written, b"text");
        assert!((0..file.len()).all(|cut| read(&mut &file[..cut], &mut numbers).is_none()));
        let mut input = &file[..];
        assert_eq!(read(&mut input, &mut numbers), Some((Kind::End, &b"text"[..])));
        assert_eq!((&numbers[..], input.len()), (&written[..], 0));
    }
}
