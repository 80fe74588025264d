// Which build of this library the processor can run.
#include "vectors.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_all(unsigned flags, unsigned wanted) {
    return (flags & wanted) == wanted;
}

// The level of the x86-64 ABI: 3 has AVX2 and FMA, and 4 has AVX-512. Anything less counts as 1.
EXPORT Size processor_level(void) {
    unsigned a, b, c, d, basic, extended, structured, saved;
    if (!__get_cpuid(1, &a, &b, &basic, &d) || !__get_cpuid(0x80000001, &a, &b, &extended, &d) ||
        !__get_cpuid_count(7, 0, &a, &structured, &c, &d) || !has_all(basic, bit_OSXSAVE))
        return 1;
    // The registers that the operating system saves when it switches threads.
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_all(saved, 0x06) || !has_all(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
        !has_all(extended, bit_LZCNT) || !has_all(structured, bit_AVX2 | bit_BMI | bit_BMI2))
        return 1;
    unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    return has_all(saved, 0xe6) && has_all(structured, avx512) ? 4 : 3;
}
#else
EXPORT Size processor_level(void) {
    return 1;
}
#endif
