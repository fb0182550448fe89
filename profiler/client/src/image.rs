//! What the threads of one process image share: from start, fork or exec, to exit or exec.

use alloc::ffi::CString;
use alloc::format;
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use ecost_reuse::report::Kind;
use ecost_reuse::{Discard, Entry, Histograms, Simd, Stack};

use crate::blocks::BLOCKS;
use crate::dr::ffi::{self, Context};
use crate::lock::Lock;
use crate::output::Output;
use crate::{dr, mpi, runtime};

const SIGILL: i32 = 4;

/// Locked before [`BLOCKS`] or [`SHARED`], where both are.
pub static IMAGE: Lock<Image> = Lock::new();
/// The sampled lines of all threads in one stack, as a shared cache sees them.
pub static SHARED: Lock<(Stack, Histograms)> = Lock::new();
/// Whether there has been a second thread. Until then, the first one's stack stands for both.
static IS_SHARED: AtomicBool = AtomicBool::new(false);

pub struct Image {
    folder: &'static CStr,
    /// How many accesses each thread measures exactly.
    pub exact: u64,
    pub simd: Simd,
    pub process: u64,
    pub output: Output,
    pub threads_started: u64,
    pub threads_alive: u64,
    /// Threads that an MPI library is starting for its own use.
    pub helpers_expected: u64,
}

pub fn start(folder: &'static CStr, exact: u64) {
    begin(folder, exact, false);
}

fn begin(folder: &'static CStr, exact: u64, is_forked: bool) {
    let (process, now, simd) = (runtime::process_id(), ffi::dr_get_microseconds(), Simd::detect());
    let path = [folder.to_bytes(), format!("/{process}-{now}.report").as_bytes()].concat();
    let mut output = Output::new(CString::new(path).expect("made of C strings"));
    let numbers = [now, is_forked.into(), mpi::is_launcher().into()];
    output.record_with(Kind::Image, &numbers, dr::program_name());
    if let Some(rank) = mpi::rank() {
        output.record(Kind::Rank, &[rank]);
    }
    output.flush();
    let (threads_started, threads_alive, helpers_expected) = (0, 0, 0);
    IMAGE.set(Image {
        folder,
        exact,
        simd,
        process,
        output,
        threads_started,
        threads_alive,
        helpers_expected,
    });
    SHARED.set((Stack::new(simd), Histograms::default()));
    IS_SHARED.store(false, Relaxed);
}

pub fn is_shared() -> bool {
    IS_SHARED.load(Relaxed)
}

/// Starts to use [`SHARED`], with the first thread's sampled `lines` from the oldest.
pub fn share(lines: &[Entry]) {
    SHARED.with(|(stack, _)| {
        stack.run(lines, &mut Discard, |_| {});
        stack.flush(&mut Discard);
    });
    IS_SHARED.store(true, Relaxed);
}

/// Writes one record at once.
pub fn note(kind: Kind, numbers: &[u64], bytes: &[u8]) {
    IMAGE.with(|image| {
        image.output.record_with(kind, numbers, bytes);
        image.output.flush();
    });
}

/// Reports and clears the distances among all threads.
pub fn report_shared() {
    let histograms = SHARED.with(|(stack, histograms)| {
        stack.flush(histograms);
        core::mem::take(histograms)
    });
    IMAGE.with(|image| image.output.bins(Kind::Shared, histograms));
}

pub extern "C" fn on_exit() {
    report_shared();
    note(Kind::End, &[], &[]);
}

/// Starts afresh in a forked child, whose parent reports everything up to the fork.
pub fn restart() {
    let (folder, exact) = IMAGE.with(|image| (image.folder, image.exact));
    begin(folder, exact, true);
    BLOCKS.with(|blocks| blocks.forget_reports());
}

/// Notes an illegal instruction, which may be one that only the engine does not know.
pub extern "C" fn on_signal(_: Context, signal: &ffi::Signal) -> u32 {
    if signal.number == SIGILL {
        // SAFETY: the engine gives the program's state for the length of the event.
        let pc = unsafe { (*signal.program).pc };
        note(Kind::Illegal, &[], &dr::read_bytes(pc, 15));
    }
    ffi::SIGNAL_DELIVER
}
