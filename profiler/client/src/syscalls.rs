//! The system calls that end an image, start a thread, or wait.

use core::ffi::c_int;

use ecost_reuse::report::Kind;

use crate::dr::ffi::{self, Context};
use crate::image::{self, IMAGE};
use crate::{dr, thread};

const SCHED_YIELD: c_int = 24;
const CLONE: c_int = 56;
const EXECVE: c_int = 59;
const EXECVEAT: c_int = 322;
const CLONE3: c_int = 435;
const CLOSE_RANGE: c_int = 436;
const CLONE_THREAD: u64 = 0x10000;
/// The engine closes a range one descriptor at a time, which takes hours if it ends at `~0`.
const LAST_DESCRIPTOR: u64 = (1 << 16) - 1;

pub extern "C" fn is_watched(_: Context, number: c_int) -> bool {
    matches!(number, SCHED_YIELD | CLONE | EXECVE | EXECVEAT | CLONE3 | CLOSE_RANGE)
}

pub extern "C" fn before(context: Context, number: c_int) -> bool {
    let argument = |number| ffi::dr_syscall_get_param(context, number);
    match number {
        SCHED_YIELD => thread::on_wait(),
        CLONE => before_clone(context, argument(0)),
        CLONE3 => before_clone(context, dr::read_number(argument(0), 8)),
        EXECVE | EXECVEAT => before_exec(context),
        CLOSE_RANGE if argument(1) as u32 as u64 > LAST_DESCRIPTOR => {
            // SAFETY: this is the event before a system call.
            unsafe { ffi::dr_syscall_set_param(context, 1, LAST_DESCRIPTOR.max(argument(0))) }
        }
        _ => {}
    }
    true
}

pub extern "C" fn after(context: Context, number: c_int) {
    if matches!(number, EXECVE | EXECVEAT) {
        image::note(Kind::Resume, &[thread::with(context, |thread| thread.is_vfork).into()], &[]);
    }
}

fn before_clone(context: Context, flags: u64) {
    if flags & CLONE_THREAD == 0 {
        return;
    }
    thread::with(context, |thread| {
        if thread.is_in_mpi() {
            IMAGE.with(|image| image.helpers_expected += 1);
        } else {
            thread.expect_second_thread();
        }
    });
}

/// A successful `exec` has no exit event, so everything is reported in case it succeeds.
fn before_exec(context: Context) {
    let is_vfork = thread::with(context, |thread| {
        thread.report();
        thread.is_vfork
    });
    if !is_vfork {
        image::report_shared();
    }
    let others = IMAGE.with(|image| image.threads_alive.saturating_sub(1));
    image::note(Kind::Exec, &[is_vfork.into(), others], &[]);
}
