"""Tells which builds are safe to import: merely loading a wider one can raise SIGILL."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma"))
    #define RUNS_AVX512 (RUNS_AVX2 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl"))
    """
    bint RUNS_AVX2, RUNS_AVX512


def runnable():
    """The instruction sets of this processor, widest first."""
    runs = {"avx512": RUNS_AVX512, "avx2": RUNS_AVX2, "baseline": True}
    return [name for name in runs if runs[name]]
