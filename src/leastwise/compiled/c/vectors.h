// Vectors as wide as the instruction set that this copy of the library is built for.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 8
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#elif defined(__AVX2__)
#define LANES 4
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#else
#define LANES 2
#define FIRST_HALVES 0, 2
#define SECOND_HALVES 1, 3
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

INLINE Size smaller(Size a, Size b) {
    return a < b ? a : b;
}

// The length of a row in a working table: whole lines of the cache, and so whole vectors.
INLINE Size padded(Size width) {
    return (width + 7) / 8 * 8;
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

INLINE Vector choose(Bits condition, Vector if_so, Vector if_not) {
    return (Vector)((condition & (Bits)if_so) | (~condition & (Bits)if_not));
}

// Interleaving the upper rows with the lower, log2(LANES) times, transposes a square.
INLINE void transpose(Vector square[LANES]) {
    for (int round = 1; round < LANES; round *= 2) {
        Vector mixed[LANES];
        for (int k = 0; k < LANES / 2; k++) {
            Vector upper = square[k], lower = square[k + LANES / 2];
            mixed[2 * k] = __builtin_shufflevector(upper, lower, FIRST_HALVES);
            mixed[2 * k + 1] = __builtin_shufflevector(upper, lower, SECOND_HALVES);
        }
        memcpy(square, mixed, sizeof mixed);
    }
}

// Ask for memory that will soon be read. The place may lie past the array's end.
INLINE void prefetch(const void *array, Size bytes) {
    __builtin_prefetch((const void *)((uintptr_t)array + (uintptr_t)bytes), 0, 2);
}
