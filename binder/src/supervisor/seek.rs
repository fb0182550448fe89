//! Notices a seek in a stream, even by a program that ignores the error and reads on.
//!
//! A seccomp filter reports each `lseek` to an absolute or later position. Asking for the position
//! and stepping back are let through: C libraries do both on any pipe, without harm.

use std::fs::{self, Metadata};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;
use std::sync::mpsc;
use std::{io, thread};

const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;

/// Starts the command, and calls `on_seek` with each file that its processes seek in.
/// Where the kernel cannot report that, it only starts the command.
pub(super) fn spawn(
    mut command: Command,
    on_seek: impl Fn(&Metadata) + Send + 'static,
) -> io::Result<i32> {
    let (sender, receiver) = mpsc::channel::<OwnedFd>();
    thread::spawn(move || receiver.recv().map(|listener| answer(&listener, on_seek)));
    // A filter binds the thread that installs it, and that thread's children.
    let starter = thread::spawn(move || {
        if let Some(listener) = install() {
            sender.send(listener).map_err(io::Error::other)?;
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

fn install() -> Option<OwnedFd> {
    let step = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let jump = |test, k, yes, no| step(libc::BPF_JMP | test | libc::BPF_K, k, yes, no);
    let mut filter = [
        load(4),
        jump(libc::BPF_JEQ, ARCHITECTURE, 0, 10),
        load(0),
        jump(libc::BPF_JEQ, libc::SYS_lseek as u32, 0, 8),
        load(32), // whence
        jump(libc::BPF_JGT, libc::SEEK_END as u32, 6, 0),
        jump(libc::BPF_JEQ, libc::SEEK_CUR as u32, 0, 4),
        load(28), // the offset's high half
        jump(libc::BPF_JSET, 1 << 31, 3, 0),
        load(24),
        jump(libc::BPF_JEQ, 0, 1, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` and `filter` outlive the call, which copies them and returns a new descriptor.
    can_continue().then(|| unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        let listener =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        (listener >= 0).then(|| OwnedFd::from_raw_fd(listener as i32))
    })?
}

fn answer(listener: &OwnedFd, on_seek: impl Fn(&Metadata)) {
    loop {
        let mut ready = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the structure holds only integers, and each call writes within what it is given.
        let (call, status) = unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            libc::poll(&mut ready, 1, -1);
            if ready.revents & libc::POLLHUP != 0 {
                return;
            }
            let status = libc::ioctl(ready.fd, RECEIVE as _, &mut call);
            (call, status)
        };
        if status < 0 {
            continue;
        }
        if let Ok(file) =
            fs::metadata(format!("/proc/{}/fd/{}", call.pid, call.data.args[0] as i32))
        {
            on_seek(&file);
        }
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let reply = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: the call only reads `reply`, which outlives it.
        unsafe { libc::ioctl(ready.fd, SEND as _, &reply) };
    }
}
