// Vectors as wide as the instruction set that this copy of the library is built for.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 8
#define EACH_LANE(f, a) f(0, a), f(1, a), f(2, a), f(3, a), f(4, a), f(5, a), f(6, a), f(7, a)
#elif defined(__AVX2__)
#define LANES 4
#define EACH_LANE(f, a) f(0, a), f(1, a), f(2, a), f(3, a)
#else
#define LANES 2
#define EACH_LANE(f, a) f(0, a), f(1, a)
#endif

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define INLINE static inline __attribute__((always_inline))

#define LINE 64 // bytes in a line of the cache

typedef ptrdiff_t Size;
typedef double Vector __attribute__((vector_size(8 * LANES)));
typedef float Singles __attribute__((vector_size(4 * LANES)));
typedef int64_t Bits __attribute__((vector_size(8 * LANES)));
// Eight cells of a padded row, in as many vectors as that takes. Never an argument by value.
typedef double Line __attribute__((vector_size(LINE), aligned(8), may_alias));
typedef double Four __attribute__((vector_size(32), aligned(8), may_alias)); // likewise

INLINE Size smaller(Size a, Size b) {
    return a < b ? a : b;
}

// The length of a row in a working table: whole lines of the cache, and so whole vectors. Rows of
// whole kilobytes would all compete for the same few places in the cache.
INLINE Size padded(Size width) {
    Size cells = (width + 7) / 8 * 8;
    return cells && cells % 128 == 0 ? cells + 8 : cells;
}

INLINE Vector load(const void *from) {
    Vector values;
    memcpy(&values, from, sizeof values);
    return values;
}

INLINE void store(double *to, Vector values) {
    memcpy(to, &values, sizeof values);
}

INLINE void add(double *to, Vector values) {
    store(to, load(to) + values);
}

INLINE double total(Vector values) {
    for (int half = LANES / 2; half; half /= 2)
        for (int k = 0; k < half; k++)
            values[k] += values[k + half];
    return values[0];
}

INLINE double line_total(const Line *line) {
    Vector sum = load(line);
    for (int k = LANES; k < 8; k += LANES)
        sum += load((const double *)line + k);
    return total(sum);
}

INLINE Vector choose(Bits condition, Vector if_so, Vector if_not) {
    return (Vector)((condition & (Bits)if_so) | (~condition & (Bits)if_not));
}

// Within each square of twice the `size`, swaps the two squares of that size off its diagonal.
#define SWAP_CORNERS(square, size)                                                                 \
    for (int k = 0; k < LANES; k++)                                                                \
        if (!(k & size)) {                                                                         \
            Vector upper = square[k], lower = square[k + size];                                    \
            square[k] = __builtin_shufflevector(upper, lower, EACH_LANE(UPPER, size));             \
            square[k + size] = __builtin_shufflevector(upper, lower, EACH_LANE(LOWER, size));      \
        }
#define UPPER(lane, size) (lane & size ? LANES + lane - size : lane)
#define LOWER(lane, size) (lane & size ? LANES + lane : lane + size)

INLINE void transpose(Vector square[LANES]) {
    SWAP_CORNERS(square, 1);
#if LANES > 2
    SWAP_CORNERS(square, 2);
#endif
#if LANES > 4
    SWAP_CORNERS(square, 4);
#endif
}

// Ask for memory that will soon be read. The place may lie past the array's end.
INLINE void prefetch(const void *array, Size bytes) {
    __builtin_prefetch((const void *)((uintptr_t)array + (uintptr_t)bytes), 0, 2);
}
