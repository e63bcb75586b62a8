"""Tells which builds are safe to import: merely loading a wider one can raise SIGILL."""

cdef extern from *:
    """
    /* How many of AVX2 and AVX-512 run here. __builtin_cpu_supports would need a library of the
       compiler's, which MSVC's linker is not given. */
    static int wide_sets(void) {
    #ifdef __x86_64__
        unsigned last_leaf, basic, extended, saved, a, b, c, d;
        #define CPUID(leaf, a, b, c) \\
            __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(0))
        #define ALL(word, bits) (((word) & (bits)) == (bits))
        CPUID(0, last_leaf, b, c);
        CPUID(1, a, b, basic);
        if (last_leaf < 7 || !ALL(basic, 1u << 12 | 1u << 27 | 1u << 28)) /* FMA, XGETBV, AVX */
            return 0;
        CPUID(7, a, extended, c);
        /* The registers that the operating system saves: 0x06 for 256 bits, 0xe6 for 512. */
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
        if (!ALL(saved, 0x06) || !ALL(extended, 1u << 5)) /* AVX2 */
            return 0;
        /* AVX-512 F, DQ and VL */
        return 1 + (ALL(saved, 0xe6) && ALL(extended, 1u << 16 | 1u << 17 | 1u << 31));
    #else
        return 0;
    #endif
    }
    """
    int wide_sets()


def runnable():
    """The instruction sets of this processor, widest first."""
    return ["avx512", "avx2", "baseline"][2 - wide_sets() :]
