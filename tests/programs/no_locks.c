/* Preloaded, this makes every file lock fail, as on NFS without a lock daemon. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

static int refuse(void) {
    errno = ENOLCK;
    return -1;
}

int flock(int file, int operation) { return refuse(); }

int fcntl(int file, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) return refuse();
    return syscall(SYS_fcntl, file, command, argument);
}

int fcntl64(int file, int command, ...) __attribute__((alias("fcntl")));
