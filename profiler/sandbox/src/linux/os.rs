//! The system calls for which no crate has a safe form.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::{io, mem, ptr};

use libc::{c_long, c_ulong};
use rustix::io::Errno;
use rustix::process::Pid;
use seccompiler::sock_filter;

fn checked(result: impl Into<c_long>) -> Result<c_long, Errno> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

pub(super) fn start_in_new_session(command: &mut Command) {
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Runs `work` in a copy of this process. It must take no lock that another thread may hold, such
/// as those of the environment and the standard streams.
pub(super) fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: the C library keeps its allocator usable in the child, which shares no memory with
    // this process and never returns into the caller's code.
    let child = checked(unsafe { libc::fork() })?;
    Ok(Pid::from_raw(child as i32).unwrap_or_else(|| {
        let status = i32::from(panic::catch_unwind(AssertUnwindSafe(work)).is_err());
        // SAFETY: `_exit` runs none of the parent's handlers or destructors.
        unsafe { libc::_exit(status) }
    }))
}

/// Moves this process into new `namespaces`.
pub(super) fn unshare(namespaces: i32) -> io::Result<()> {
    assert_eq!(namespaces & libc::CLONE_FILES, 0);
    // SAFETY: the call touches no memory, and the table of descriptors stays shared.
    Ok(checked(unsafe { libc::unshare(namespaces) }).map(drop)?)
}

/// Makes every mount of this namespace read-only, without asking any file system.
pub(super) fn make_mounts_read_only() -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (root, flags, size) = (c"/".as_ptr(), libc::AT_RECURSIVE, size_of_val(&change));
    // SAFETY: the path and `change`, whose size is given, are only read, and outlive the call.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, root, flags, &raw const change, size)
    };
    Ok(checked(result).map(drop)?)
}

/// Sets a variable of the environment, in a process that was seen to have one thread.
pub(super) fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: `Sandbox::enter`, the only caller, has checked that no other thread could read it.
    unsafe { std::env::set_var(name, value) };
}

pub(super) fn position(descriptor: RawFd) -> io::Result<u64> {
    // SAFETY: the call touches no memory and moves nothing.
    Ok(checked(unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) })? as u64)
}

/// Makes the open `descriptor` refer to `file`, and keeps whether `exec` closes it.
pub(super) fn replace_descriptor(descriptor: RawFd, file: &File) -> io::Result<()> {
    // SAFETY: the calls touch no memory, and the descriptor stays open for whoever owns it.
    unsafe {
        let closes = checked(libc::fcntl(descriptor, libc::F_GETFD))? != 0;
        checked(libc::dup3(
            file.as_raw_fd(),
            descriptor,
            if closes { libc::O_CLOEXEC } else { 0 },
        ))?;
    }
    Ok(())
}

/// Runs `work` with all signals blocked, as they then are in a thread that it starts.
pub(super) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes are a valid `sigset_t`, and the calls write only to these two.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: the set is valid and outlives the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

fn seccomp(filter: &[sock_filter], flags: c_ulong) -> Result<c_long, Errno> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // Otherwise kernels before 5.16 turn on mitigations that slow the program down.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: both `sock_filter`s have the kernel's layout. It copies `len` of them and keeps none.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

pub(super) fn add_filter(filter: &[sock_filter]) -> io::Result<()> {
    Ok(seccomp(filter, 0).map(drop)?)
}

/// Returns the descriptor from which the filter's notifications are read.
pub(super) fn add_notifying_filter(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, signals need not interrupt a call that the supervisor is working on.
    let listener = seccomp(filter, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| seccomp(filter, listen))?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

pub(super) fn next_notification(listener: &OwnedFd) -> Result<libc::seccomp_notif, Errno> {
    // SAFETY: zeroes are a valid `seccomp_notif`, which is what this request writes.
    unsafe {
        let mut notice: libc::seccomp_notif = mem::zeroed();
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        checked(libc::ioctl(listener.as_raw_fd(), request, &raw mut notice)).map(|_| notice)
    }
}

pub(super) fn respond(listener: &OwnedFd, response: libc::seccomp_notif_resp) -> Result<(), Errno> {
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: this request reads one `seccomp_notif_resp`, which outlives the call.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const response) }).map(drop)
}

/// Fills as much of `buffer`, at most a page long, as `thread` has mapped from `address` on.
pub(super) fn read_memory(thread: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    const PAGE: usize = 4096;
    let address = address as usize;
    let first = buffer.len().min(PAGE - address % PAGE);
    let span = |start: usize, iov_len| libc::iovec { iov_base: start as *mut _, iov_len };
    // A read may stop short only between spans, and the next page may be unmapped.
    let remote = [span(address, first), span(address.wrapping_add(first), buffer.len() - first)];
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: the call writes only to `buffer`, within its length, and checks the remote addresses.
    let length = unsafe { libc::process_vm_readv(thread as i32, &local, 1, remote.as_ptr(), 2, 0) };
    Ok(checked(length as c_long)? as usize)
}
