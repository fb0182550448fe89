//! The way out of a block that finds the buffer full.
//!
//! All blocks jump to one stub, which empties the buffer and has the engine start the block again.
//! The engine then also delivers the signals that came while the client ran, which a return into
//! a loop would hold back for ever.

use core::sync::atomic::Ordering::Relaxed;

use crate::buffer::{STUB, Slot};
use crate::dr::ffi::{self, Reg};
use crate::{dr, thread};

/// What a block leaves in [`Slot::Detour`].
pub struct Detour {
    pub pc: usize,
    /// The registers whose values are in [`Slot::SavedCursor`] and [`Slot::SavedScratch`], or zero.
    pub saved: [Reg; 2],
}

impl Detour {
    pub fn pack(self) -> u64 {
        (self.pc as u64) << 16 | u64::from(self.saved[0]) << 8 | u64::from(self.saved[1])
    }

    fn unpack(word: u64) -> Self {
        Self { pc: (word as i64 >> 16) as usize, saved: [word >> 8, word].map(|r| r as Reg % 256) }
    }
}

pub fn start() {
    STUB.store(dr::stub_that_calls(on_full), Relaxed);
}

extern "C" fn on_full() {
    let context = ffi::dr_get_current_drcontext();
    let Detour { pc, saved } = Detour::unpack(thread::saved(context, Slot::Detour));
    thread::with(context, |thread| thread.drain(false));
    let mut machine = dr::registers(context, ffi::MC_ALL);
    for (register, slot) in saved.into_iter().zip([Slot::SavedCursor, Slot::SavedScratch]) {
        if register != 0 {
            // SAFETY: the state is whole, and the register is a general one.
            unsafe { ffi::reg_set_value(register, &mut machine, thread::saved(context, slot)) };
        }
    }
    machine.pc = pc;
    // SAFETY: this is the program's state before the block, and nothing here needs to be dropped.
    unsafe { ffi::dr_redirect_execution(&mut machine) };
    unreachable!("the engine refused to resume a block");
}
