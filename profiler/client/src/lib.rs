//! The DynamoRIO client that runs inside a profiled program.
//!
//! It makes each block count itself and write its addresses to a buffer of its thread, turns full
//! buffers into histograms, and reports them in one file for each process image. Whatever can be
//! read off the machine code afterwards, such as flops, is left to the profiler.

#![no_std]

extern crate alloc;

mod analysis;
mod blocks;
mod buffer;
mod dr;
mod image;
mod instrument;
mod lock;
mod mpi;
mod output;
mod patterns;
mod runtime;
mod syscalls;
mod thread;

use core::ffi::{CStr, c_char, c_int};

use dr::ffi;

/// The version of DynamoRIO that the declarations in [`ffi`] are those of.
#[unsafe(no_mangle)]
pub static _USES_DR_VERSION_: c_int = 1190;

/// The client itself has no AVX-512 code, so that state needs saving only if the program has.
#[unsafe(no_mangle)]
pub static _DR_CLIENT_AVX512_CODE_IN_USE_: bool = false;

/// Starts the client. Its arguments are the number of accesses that each thread measures exactly
/// before it samples, and the folder for reports.
///
/// # Safety
///
/// `argv` must hold `argc` strings that are never freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dr_client_main(_id: u32, argc: c_int, argv: *const *const c_char) {
    assert_eq!(argc, 3);
    // SAFETY: the caller's promise.
    let [exact, folder] = [1, 2].map(|number| unsafe { CStr::from_ptr(*argv.add(number)) });
    let exact = exact.to_str().ok().and_then(|text| text.parse().ok()).expect("a number");
    buffer::reserve_slots();
    instrument::detour::start();
    blocks::start();
    mpi::start();
    image::start(folder, exact);
    ffi::dr_register_exit_event(image::on_exit);
    ffi::dr_register_fork_init_event(thread::on_fork);
    ffi::dr_register_thread_init_event(thread::on_start);
    ffi::dr_register_thread_exit_event(thread::on_exit);
    ffi::dr_register_filter_syscall_event(syscalls::is_watched);
    ffi::dr_register_pre_syscall_event(syscalls::before);
    ffi::dr_register_post_syscall_event(syscalls::after);
    if !mpi::is_launcher() {
        ffi::dr_register_module_load_event(blocks::on_load);
        ffi::dr_register_module_unload_event(blocks::on_unload);
        ffi::dr_register_bb_event(instrument::on_block);
        ffi::dr_register_restore_state_ex_event(instrument::on_restore);
        ffi::dr_register_signal_event(image::on_signal);
    }
}
