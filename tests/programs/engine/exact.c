/* Functions whose accesses and flops are known exactly. Usage: exact LINES */
#include <stdlib.h>

#define KERNEL __attribute__((noinline, noclone))

static long lines, taken;

/* Not from mmap, which may hand out addresses that the loader has touched and given back. */
static char untouched[16][1 << 20] __attribute__((aligned(4096)));

static char *fresh(void) { return untouched[taken++]; }

/* Three passes over the lines. */
KERNEL void cycle(char *memory, long count) {
    for (long step = 0; step < 3 * count; step++)
        __asm__ volatile("cmpb $0, %0" ::"m"(memory[step % count * 64]) : "cc");
}

/* Up the lines and down again, with an instruction that reads and writes. */
KERNEL void there_and_back(char *memory, long count) {
    for (long step = 1 - 2 * count; step < 2 * count; step += 2)
        __asm__ volatile("incb %0" : "+m"(memory[labs(step) / 2 * 64])::"cc");
}

/* Two passes of accesses that each cover the end of one line and the start of the next. */
KERNEL void straddle(char *memory, long count) {
    for (long step = 0; step < count; step++)
        __asm__ volatile("cmpq $0, %0" ::"m"(memory[step % (count / 2) * 128 + 60]) : "cc");
}

/* Passes down the lines, four bytes at a time, in a loop that moves before it reads. */
KERNEL void downwards(char *memory, long count, int passes) {
    while (passes--) {
        long at = 16 * count;
        __asm__ volatile("1: sub $1, %0; mov (%1,%0,4), %%eax; jg 1b"
                         : "+r"(at)
                         : "r"(memory)
                         : "rax", "cc");
    }
}

/* Passes over every third line, with the stride in a register. */
KERNEL void by_register(char *memory, long count, int passes) {
    while (passes--) {
        char *at = memory;
        __asm__ volatile("1: cmpb $0, (%0); add %1, %0; cmp %2, %0; jb 1b"
                         : "+&r"(at)
                         : "r"(192L), "r"(memory + 192 * count)
                         : "cc");
    }
}

/* Pushes and pops ten words on a stack in `memory`, and reads and writes a word beside it. */
KERNEL void stacked(char *memory) {
    __asm__ volatile("mov %%rsp, %%rdx; lea 136(%0), %%rsp; jmp 1f; 1:\n"
                     ".rept 10; push %%rax; .endr; .rept 10; pop %%rax; .endr\n"
                     "mov 256(%0), %%eax; mov %%eax, 256(%0); mov %%rdx, %%rsp" ::"r"(memory)
                     : "rax", "rdx", "memory");
}

KERNEL void copy(char *to, char *from, long bytes) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes)::"memory");
}

/* Stops at the first zero, whatever the count. */
KERNEL void search(char *memory) {
    long limit = -1;
    __asm__ volatile("repne scasb" : "+D"(memory), "+c"(limit) : "a"(0) : "memory", "cc");
}

/* In each turn: 5 single, 3 double and 1 x87 flops, in 11 instructions with the loop's own. */
KERNEL void arithmetic(long turns) {
    __asm__ volatile("1: addss %%xmm0, %%xmm0; mulps %%xmm1, %%xmm1\n"
                     "sqrtsd %%xmm2, %%xmm2; maxpd %%xmm3, %%xmm3; xorps %%xmm4, %%xmm4\n"
                     "cvtsd2ss %%xmm2, %%xmm4; fld1; fadd %%st(0); fstp %%st(0); dec %0; jnz 1b"
                     : "+r"(turns)::"xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "cc");
}

/* Every register is in use, and the one that is free for longest is in the last address. */
KERNEL void crowded(char *memory, long count) {
    for (long line = 0; line < count; line++)
        __asm__ volatile("mov %0, %%r15; jmp 1f; 1: cmpb $0, (%%rsp)\n"
                         ".irp r,ax,bx,cx,dx,si,di,bp,8,9,10,11,12,13,14; test %%r\\r, %%r\\r; .endr\n"
                         "cmpb $0, 8(%%r15); jmp 2f; 2:" ::"r"(memory + 64 * line)
                         : "r15", "cc");
}

int main(int argc, char **argv) {
    lines = atol(argv[argc - 1]);
    cycle(fresh(), lines);
    there_and_back(fresh(), lines);
    straddle(fresh(), lines);
    downwards(fresh(), lines, 2);
    by_register(fresh(), lines, 2);
    stacked(fresh());
    crowded(fresh(), lines);
    copy(fresh(), fresh(), 64 * lines);
    char *text = fresh();
    for (long at = 0; at < 130; at++)
        text[at] = 'x';
    search(text);
    arithmetic(lines);
}
