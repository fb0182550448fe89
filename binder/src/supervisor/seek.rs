//! Notices a seek in a stream, even by a program that ignores the error and reads on.
//!
//! A seccomp filter reports each `lseek` to an absolute or later position. Asking for the position
//! and stepping back are let through: C libraries do both on any pipe, without harm.

use std::fs::{self, Metadata};
use std::process::Command;
use std::{io, thread};

use ecost_os::seccomp::{self, Rules, Test, Verdict, Width, rule};

/// Starts the command, and calls `on_seek` with each file that its processes seek in.
/// Where the kernel cannot report that, it only starts the command.
pub(super) fn spawn(
    mut command: Command,
    on_seek: impl Fn(&Metadata) + Send + 'static,
) -> io::Result<i32> {
    let judge = move |call: &libc::seccomp_notif| {
        let file = fs::metadata(format!("/proc/{}/fd/{}", call.pid, call.data.args[0] as i32));
        file.iter().for_each(&on_seek);
        Verdict::Proceed
    };
    // A filter binds the thread that installs it, and that thread's children.
    let starter = thread::spawn(move || {
        if can_continue() && rustix::thread::set_no_new_privs(true).is_ok() {
            seccomp::intercept(seeks(), judge).map_or(Ok(()), seccomp::Intercepted::answer)?;
        }
        Ok(command.spawn()?.id() as i32)
    });
    starter.join().unwrap_or_else(|_| Err(io::Error::other("the starting thread died")))
}

/// Whether the kernel can let a reported call go on, which it learnt in 5.5.
fn can_continue() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    ecost_os::kernel::version(&release) >= Some((5, 5))
}

fn seeks() -> Rules {
    let from = |whence: i32| (2, Width::Dword, Test::Eq, whence as u64);
    let offset = |test, value| (1, Width::Qword, test, value);
    let ahead = rule([from(libc::SEEK_CUR), offset(Test::Gt, 0), offset(Test::Lt, 1 << 63)]);
    [(libc::SYS_lseek, vec![rule([from(libc::SEEK_SET)]), rule([from(libc::SEEK_END)]), ahead])]
        .into()
}
