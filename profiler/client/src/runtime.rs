//! What Rust needs in a process where the client may not use the C library.

use core::alloc::{GlobalAlloc, Layout};
use core::arch::{asm, global_asm};
use core::fmt::Write;

use crate::dr::ffi;

const SYS_WRITE: usize = 1;
const SYS_MMAP: usize = 9;
const SYS_MUNMAP: usize = 11;
const SYS_MREMAP: usize = 25;
const SYS_MADVISE: usize = 28;
const SYS_GETPID: usize = 39;
const PROT_READ_WRITE: usize = 3;
const MAP_PRIVATE_ANONYMOUS_NORESERVE: usize = 0x4022;
const MREMAP_MAYMOVE: usize = 1;
const MADV_HUGEPAGE: usize = 14;

/// # Safety
///
/// The call must be sound with these arguments.
unsafe fn syscall(number: usize, [a, b, c, d, e]: [usize; 5]) -> isize {
    let result;
    // SAFETY: the caller's promise; the kernel changes only the registers named.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") 0, lateout("rcx") _, lateout("r11") _,
            options(nostack));
    }
    result
}

/// The kernel's id of this process. The engine's is cached, and so is wrong in a `vfork` child.
pub fn process_id() -> u64 {
    // SAFETY: `getpid` has no effects.
    unsafe { syscall(SYS_GETPID, [0; 5]) as u64 }
}

/// From this size on, memory comes from the kernel, and so takes no room until it is written.
const LARGE: usize = 128 << 10;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn mapped(result: isize) -> *mut u8 {
    result.max(0) as *mut u8
}

// SAFETY: mappings are aligned to pages, which no type here exceeds. A small block is padded to
// its alignment, with the padding's length in the byte before it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE {
            let arguments =
                [0, layout.size(), PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS_NORESERVE, !0];
            // SAFETY: a new anonymous mapping overlaps nothing.
            return mapped(unsafe { syscall(SYS_MMAP, arguments) });
        }
        let block = ffi::dr_global_alloc(layout.size() + layout.align());
        let padding = layout.align() - block.addr() % layout.align();
        // SAFETY: the padding is from 1 to `align` bytes, which were added to the block.
        unsafe {
            block.add(padding - 1).write(padding as u8);
            block.add(padding)
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is valid, and small allocations never fail.
        unsafe {
            let memory = self.alloc(layout);
            if layout.size() < LARGE {
                memory.write_bytes(0, layout.size());
            }
            memory
        }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `alloc` made this memory with this layout.
        unsafe {
            if layout.size() >= LARGE {
                syscall(SYS_MUNMAP, [memory.addr(), layout.size(), 0, 0, 0]);
            } else {
                let block = memory.sub(memory.sub(1).read().into());
                ffi::dr_global_free(block, layout.size() + layout.align());
            }
        }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `alloc` made the old memory with this layout, and the caller's size is valid.
        unsafe {
            if layout.size().min(size) >= LARGE {
                let arguments = [old.addr(), layout.size(), size, MREMAP_MAYMOVE, 0];
                let new = mapped(syscall(SYS_MREMAP, arguments));
                // What grows this way is dense, and the line table is read at random.
                if size >= 2 << 20 {
                    syscall(SYS_MADVISE, [new.addr(), size, MADV_HUGEPAGE, 0, 0]);
                }
                return new;
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, layout.size().min(size));
                self.dealloc(old, layout);
            }
            new
        }
    }
}

struct Stderr;

impl Write for Stderr {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        // SAFETY: the pointer and length are those of a string.
        unsafe { syscall(SYS_WRITE, [2, text.as_ptr().addr(), text.len(), 0, 0]) };
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    let _ = writeln!(Stderr, "ecost's instrumentation failed: {info}");
    ffi::dr_abort()
}

// The functions that compiled Rust calls. Hidden, they are bound here and never to the program's.
global_asm!(
    ".macro function name; .globl \\name; .hidden \\name; \\name:; .endm",
    "function memmove",
    "   mov rax, rdi; sub rax, rsi; cmp rax, rdx; jae memcpy",
    "2: mov al, [rsi + rdx - 1]; mov [rdi + rdx - 1], al; dec rdx; jnz 2b",
    "   mov rax, rdi; ret",
    "function memcpy",
    "   mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "function memset",
    "   mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "function memcmp",
    "function bcmp",
    "   xor eax, eax; xor ecx, ecx",
    "2: cmp rcx, rdx; je 3f",
    "   movzx eax, byte ptr [rdi + rcx]; movzx r8d, byte ptr [rsi + rcx]",
    "   inc rcx; sub eax, r8d; jz 2b",
    "3: ret",
    "function strlen",
    "   mov rax, -1",
    "2: inc rax; cmp byte ptr [rdi + rax], 0; jne 2b",
    "   ret",
    "function rust_eh_personality",
    "function _Unwind_Resume",
    "   ud2",
);
