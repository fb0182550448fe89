//! What instrumented code writes to its thread's buffer.

/// The id of distances that are not to be kept.
pub const NOBODY: u32 = 0;

/// One access, as three 32-bit words: the address, and a tag that is known when the code is
/// instrumented.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Entry {
    /// The first byte accessed.
    pub address: u64,
    /// From the top: the reference's id, four flags, and the size less one.
    pub tag: u32,
}

impl Entry {
    /// Stands for a [`Special`]. Its size field counts the entries that follow it and hold the
    /// details. The low half of its address is zero, and the high half counts the bytes of the
    /// unwritten entries after those.
    pub const SPECIAL: u32 = 1 << 6;
    /// No access: it only shows that a block without references ran. Its address is
    /// [`Self::NOWHERE`].
    pub const EMPTY: u32 = 1 << 7;
    /// The first entry of a block.
    pub const FIRST: u32 = 1 << 8;
    /// A store that a spin-wait would not make.
    pub const WORK: u32 = 1 << 9;
    /// The number of ids that a tag can hold.
    pub const IDS: u32 = 1 << (32 - Self::ID_SHIFT);
    /// An address that no program can use, on a line that is not followed.
    pub const NOWHERE: u64 = i32::MIN as u64;
    pub(crate) const ID_SHIFT: u32 = 10;

    /// The tag of reference `id`, which accesses `bytes` bytes (of which one line's worth count).
    pub fn tag(id: u32, bytes: u32) -> u32 {
        id << Self::ID_SHIFT | (bytes.clamp(1, 64) - 1)
    }

    /// An access of `bytes` bytes at `address` by reference `id`.
    pub fn new(id: u32, address: u64, bytes: u32) -> Self {
        Self { address, tag: Self::tag(id, bytes) }
    }

    /// The reference's id.
    pub fn id(self) -> u32 {
        self.tag >> Self::ID_SHIFT
    }

    /// Whether the tag has `flag`.
    pub fn is(self, flag: u32) -> bool {
        self.tag & flag != 0
    }

    /// Whether it is special or crosses into another line.
    #[inline(always)]
    pub(crate) fn is_awkward(self) -> bool {
        // A special's address ends in zeros, and its flag is the bit that a size carries to.
        ((self.address as u32).wrapping_add(self.tag) ^ self.address as u32) & Self::SPECIAL != 0
    }

    /// How many entries this one takes up, with its details.
    pub fn span(self) -> usize {
        if self.is(Self::SPECIAL) { 2 + (self.tag & 63) as usize + self.unwritten() } else { 1 }
    }

    fn unwritten(self) -> usize {
        (self.address >> 32) as usize / size_of::<Self>()
    }

    /// Calls `visit` with each access that `entries` stand for, in order.
    pub fn accesses(entries: &[Self], mut visit: impl FnMut(Self)) {
        for (first, record) in Self::records(entries) {
            if !first.is(Self::SPECIAL | Self::EMPTY) {
                visit(first);
            } else if let Some(special) = Special::of(record) {
                special.expand(record, &mut visit);
            }
        }
    }

    /// The first entry of each access in `entries`, with the entries that it spans.
    pub fn records(mut entries: &[Self]) -> impl Iterator<Item = (Self, &[Self])> {
        core::iter::from_fn(move || {
            let first = *entries.first()?;
            let (record, rest) = entries.split_at(first.span().min(entries.len()));
            entries = rest;
            Some((first, record))
        })
    }
}

/// An instruction whose accesses depend on more than one address.
///
/// The tag of the second entry holds this description, and the address fields hold the values that
/// each variant lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// A `rep` instruction: each operand's pointer before and after. It makes one access to each
    /// line, and its second operand has the next id.
    String {
        /// One or two.
        operands: u8,
        /// The size of an element.
        bytes: u8,
    },
    /// A masked load or store: the address and the mask. It makes one access, from the first active
    /// lane to the last.
    Masked {
        /// The number of elements in the vector.
        lanes: u8,
        /// The size of an element.
        bytes: u8,
    },
    /// A gather or scatter: the base and the mask, followed by the bytes of the index vector. It
    /// makes one access for each active lane.
    Gather {
        /// The number of elements in the vector.
        lanes: u8,
        /// The size of an element.
        bytes: u8,
        /// Whether indices have 64 bits rather than 32.
        wide: bool,
        /// What an index is multiplied by.
        scale: u8,
    },
    /// Masked arithmetic: nothing, and the mask. It makes no access.
    Lanes {
        /// The number of elements in the vector.
        lanes: u8,
    },
    /// All turns of a block that loops to itself: nothing, and then for each reference the entry of
    /// its first access, and its stride. An unwritten entry follows for each turn.
    Loop {
        /// The number of the block's references.
        references: u8,
    },
}

impl Special {
    /// The most references of a [`Self::Loop`].
    pub const MOST_STRIDED: usize = 31;

    /// How many entries follow the first.
    pub fn details(self) -> u32 {
        match self {
            Self::String { operands, .. } => 2 * u32::from(operands),
            Self::Masked { .. } | Self::Lanes { .. } => 2,
            Self::Gather { .. } => 8,
            Self::Loop { references } => 1 + 2 * u32::from(references),
        }
    }

    /// The tags of the first two entries.
    pub fn tags(self, id: u32) -> [u32; 2] {
        let description = match self {
            Self::String { operands, bytes } => [0, operands, bytes, 0],
            Self::Masked { lanes, bytes } => [1, lanes, bytes, 0],
            Self::Lanes { lanes } => [2, lanes, 0, 0],
            Self::Gather { lanes, bytes, wide, scale } => [3 + u8::from(wide), lanes, bytes, scale],
            Self::Loop { references } => [5, references, 0, 0],
        };
        [Entry::tag(id, self.details()) | Entry::SPECIAL, u32::from_le_bytes(description)]
    }

    /// The description in `record`, which starts with a special entry.
    pub fn of(record: &[Entry]) -> Option<Self> {
        let special = match record.get(1)?.tag.to_le_bytes() {
            [0, operands @ 1..=2, bytes, _] => Self::String { operands, bytes },
            [1, lanes, bytes, _] => Self::Masked { lanes, bytes },
            [2, lanes, ..] => Self::Lanes { lanes },
            [kind @ 3..=4, lanes, bytes, scale] => {
                Self::Gather { lanes, bytes, wide: kind == 4, scale }
            }
            [5, references, ..] => Self::Loop { references },
            _ => return None,
        };
        (record.len() > special.details() as usize).then_some(special)
    }

    /// The active lanes in `record`, one bit each.
    fn mask(self, record: &[Entry]) -> u64 {
        match self {
            Self::String { .. } | Self::Loop { .. } => 0,
            Self::Masked { lanes, .. } | Self::Lanes { lanes } | Self::Gather { lanes, .. } => {
                record[2].address & u64::MAX >> (64 - lanes.clamp(1, 64))
            }
        }
    }

    /// The loop in `record`, if it is one.
    pub(crate) fn as_loop(self, record: &[Entry]) -> Option<Loop<'_>> {
        let Self::Loop { references } = self else { return None };
        let references = &record[2..].as_chunks().0[..references.into()];
        Some(Loop { references, turns: record[0].unwritten() as u64 })
    }

    /// The accesses of each operand in `record`, the active lanes of arithmetic, or a loop's turns.
    pub fn totals(self, record: &[Entry]) -> [u64; 2] {
        let mut totals = [0; 2];
        match self {
            Self::Lanes { .. } => totals[0] = self.mask(record).count_ones().into(),
            Self::Loop { .. } => totals[0] = record[0].unwritten() as u64,
            _ => self.expand(record, |e| totals[usize::from(e.id() != record[0].id())] += 1),
        }
        totals
    }

    /// Calls `visit` with each access that `record` stands for, in order.
    pub(crate) fn expand(self, record: &[Entry], mut visit: impl FnMut(Entry)) {
        if let Some(whole) = self.as_loop(record) {
            return whole.expand(visit);
        }
        let (id, base, mask) = (record[0].id(), record[1].address, self.mask(record));
        match self {
            Self::String { operands, bytes } => {
                expand_string(id, &record[1..=2 * usize::from(operands)], bytes, visit);
            }
            Self::Masked { bytes, .. } if mask != 0 => {
                let (first, end) = (mask.trailing_zeros(), 64 - mask.leading_zeros());
                let address = base.wrapping_add(u64::from(first * u32::from(bytes)));
                visit(Entry::new(id, address, (end - first) * u32::from(bytes)));
            }
            Self::Gather { bytes, wide, scale, .. } => {
                for lane in (0..if wide { 8 } else { 16 }).filter(|lane| mask >> lane & 1 != 0) {
                    let offset = index(&record[3..], lane, wide).wrapping_mul(i64::from(scale));
                    visit(Entry::new(id, base.wrapping_add_signed(offset), bytes.into()));
                }
            }
            Self::Masked { .. } | Self::Lanes { .. } | Self::Loop { .. } => {}
        }
    }
}

/// The turns of one loop.
#[derive(Clone, Copy)]
pub(crate) struct Loop<'a> {
    /// For each reference, its first access, and its stride in the place of an address.
    pub(crate) references: &'a [[Entry; 2]],
    pub(crate) turns: u64,
}

impl Loop<'_> {
    pub(crate) fn access([first, stride]: [Entry; 2], turn: u64) -> Entry {
        Entry { address: first.address.wrapping_add(stride.address.wrapping_mul(turn)), ..first }
    }

    pub(crate) fn expand(self, mut visit: impl FnMut(Entry)) {
        for turn in 0..self.turns {
            self.references.iter().for_each(|&reference| visit(Self::access(reference, turn)));
        }
    }
}

/// One element of a vector that was stored over `entries`.
fn index(entries: &[Entry], lane: usize, wide: bool) -> i64 {
    let word = |number: usize| {
        let Entry { address, tag } = entries[number / 3];
        [address as u32, (address >> 32) as u32, tag][number % 3]
    };
    if wide {
        (u64::from(word(2 * lane + 1)) << 32 | u64::from(word(2 * lane))) as i64
    } else {
        i64::from(word(lane) as i32)
    }
}

/// Visits the lines of one or two operands alternately, as a copy does.
fn expand_string(id: u32, pointers: &[Entry], bytes: u8, mut visit: impl FnMut(Entry)) {
    let mut walks = [(0, 0, 0); 2];
    for (walk, pair) in walks.iter_mut().zip(pointers.chunks_exact(2)) {
        let (before, after, bytes) = (pair[0].address, pair[1].address, u64::from(bytes));
        if after > before {
            *walk = (before >> 6, 1, ((after - 1) >> 6) - (before >> 6) + 1);
        } else if after < before {
            let top = (before + bytes - 1) >> 6;
            *walk = (top, -1, top - ((after + bytes) >> 6) + 1);
        }
    }
    for step in 0..walks[0].2.max(walks[1].2) {
        for (id, &(first, direction, lines)) in (id..).zip(&walks) {
            if step < lines {
                visit(Entry::new(id, first.wrapping_add_signed(direction * step as i64) << 6, 1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The accesses of a special with id 7, as (id, address, size).
    fn expand(special: Special, values: &[u64], vector: &[u32]) -> Vec<(u32, u64, u32)> {
        let mut record = vec![Entry::default(); 1 + special.details() as usize];
        [record[0].tag, record[1].tag] = special.tags(7);
        for (entry, &value) in record[1..].iter_mut().zip(values) {
            entry.address = value;
        }
        for (entry, words) in record.iter_mut().skip(3).zip(vector.chunks(3)) {
            let word = |number: usize| words.get(number).copied().unwrap_or(0);
            *entry = Entry { address: u64::from(word(1)) << 32 | u64::from(word(0)), tag: word(2) };
        }
        assert_eq!(record[0].span(), record.len());
        assert_eq!(Special::of(&record), Some(special));
        let mut accesses = Vec::new();
        special.expand(&record, |e| accesses.push((e.id(), e.address, (e.tag & 63) + 1)));
        accesses
    }

    #[test]
    fn a_copy_alternates_between_the_lines_of_its_operands() {
        let copy = Special::String { operands: 2, bytes: 1 };
        let expected = [(7, 0, 1), (8, 640, 1), (7, 64, 1)];
        assert_eq!(expand(copy, &[60, 70, 640, 650], &[]), expected);
        assert_eq!(expand(copy, &[60, 60, 640, 640], &[]), []);
    }

    #[test]
    fn a_backward_string_ends_at_its_last_element() {
        let fill = Special::String { operands: 1, bytes: 8 };
        assert_eq!(expand(fill, &[192, 120], &[]), [(7, 192, 1), (7, 128, 1)]);
    }

    #[test]
    fn a_masked_move_covers_only_its_active_lanes() {
        let bytes = Special::Masked { lanes: 64, bytes: 1 };
        assert_eq!(expand(bytes, &[1000, u64::MAX], &[]), [(7, 1000, 64)]);
        let doubles = Special::Masked { lanes: 8, bytes: 8 };
        assert_eq!(expand(doubles, &[1000, 0b1_0000_0110], &[]), [(7, 1008, 16)]);
        assert_eq!(expand(doubles, &[1000, 0], &[]), []);
    }

    #[test]
    fn a_gather_reads_signed_indices_of_either_width() {
        let narrow = Special::Gather { lanes: 16, bytes: 4, wide: false, scale: 4 };
        let indices: Vec<u32> = (0..16).map(|lane: i32| (lane - 2) as u32).collect();
        assert_eq!(expand(narrow, &[1000, 0x8001], &indices), [(7, 992, 4), (7, 1052, 4)]);
        let wide = Special::Gather { lanes: 8, bytes: 8, wide: true, scale: 1 };
        assert_eq!(expand(wide, &[0, 0x80], &indices), [(7, 13 << 32 | 12, 8)]);
    }
}
