/* Reads pairs of short strings at random, of which the first crosses into the line of the second. */
enum { LINES = 1 << 18 };

static _Alignas(4096) char text[64 * LINES + 64];

int main(void) {
    unsigned long state = 1;
    for (long step = 0; step < 12000000; step++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        char *line = text + 64 * ((state >> 32) % LINES);
        __asm__ volatile("cmpq $0, 60(%0); cmpq $0, 72(%0)" ::"r"(line) : "cc");
    }
}
