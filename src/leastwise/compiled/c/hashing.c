// Hashing texts and keys, and numbering the distinct ones in the order of their first rows.
#include "vectors.h"

#define SHORT_TEXT 12

// Arrow's string view. A short text lies in the view itself, from `prefix` on, and then zeros.
typedef struct {
    int32_t length;
    char prefix[4];
    int32_t buffer, offset;
} View;

INLINE const char *text_of(const View *view, const char *const *buffers) {
    return view->length <= SHORT_TEXT ? (const char *)view + 4
                                      : buffers[view->buffer] + view->offset;
}

INLINE uint32_t rotated(uint32_t value, int bits) {
    return value << bits | value >> (32 - bits);
}

INLINE uint32_t scrambled(uint32_t block) {
    return rotated(block * 0xCC9E2D51, 15) * 0x1B873593;
}

// Austin Appleby's MurmurHash3: x86, 32 bits, seed 0.
INLINE uint32_t murmur3(const char *bytes, Size length) {
    uint32_t hash = 0, block;
    Size at = 0;
    for (; at + 4 <= length; at += 4) {
        memcpy(&block, bytes + at, 4);
        hash = rotated(hash ^ scrambled(block), 13) * 5 + 0xE6546B64;
    }
    block = 0;
    for (int shift = 0; at < length; at++, shift += 8)
        block |= (uint32_t)(uint8_t)bytes[at] << shift;
    hash ^= scrambled(block) ^ (uint32_t)length;
    hash = (hash ^ hash >> 16) * 0x85EBCA6B;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35;
    return hash ^ hash >> 16;
}

EXPORT void hash_texts(const View *views, const char *const *buffers, Size count,
                       uint32_t *hashes) {
    for (Size i = 0; i < count; i++)
        hashes[i] = murmur3(text_of(views + i, buffers), views[i].length);
}

// Marks, in two rows of 256, each byte that begins a text and each that ends one. An empty text
// counts as the byte 0. Gives whether all are ASCII.
EXPORT Size text_ends(const View *views, const char *const *buffers, Size count, bool *marks) {
    uint8_t bits = 0;
    for (Size i = 0; i < count; i++) {
        const uint8_t *text = (const uint8_t *)text_of(views + i, buffers);
        Size length = views[i].length;
        marks[text[0]] = marks[256 + text[length ? length - 1 : 0]] = true;
        if (length <= SHORT_TEXT)
            for (int at = 0; at < SHORT_TEXT; at++) // of a fixed length, so with no branch
                bits |= text[at];
        else
            for (Size at = 0; at < length; at++)
                bits |= text[at];
    }
    return bits < 128;
}

EXPORT void hash_rows(const char *bytes, Size length, Size count, uint32_t *hashes) {
    for (Size i = 0; i < count; i++)
        hashes[i] = murmur3(bytes + i * length, length);
}

// Fibonacci's multiplier, after a fold that brings the high bits down. The result's top bits serve.
INLINE uint64_t mixed(uint64_t key) {
    return (key ^ key >> 32) * 0x9E3779B97F4A7C15;
}

// Open addressing, in a table of 2^bits zeros that comes to hold 1 + each code. Items are views if
// there are `buffers`, and else keys of 64 bits. Gives the number of distinct items, or -1 once the
// table is half full.
INLINE Size number_items(const void *items, const char *const *buffers, bool are_texts, Size count,
                         int32_t *table, Size bits, int64_t *codes, int32_t *firsts) {
    const uint64_t *words = items;
    const View *views = items;
    Size distinct = 0, mask = ((Size)1 << bits) - 1, step = are_texts ? 2 : 1;
    for (Size i = 0; i < count; i++) {
        uint64_t head = words[step * i], tail = words[step * i + step - 1];
        bool is_long = are_texts && views[i].length > SHORT_TEXT;
        const char *text = is_long ? text_of(views + i, buffers) : NULL;
        uint64_t key = is_long     ? murmur3(text, views[i].length)
                       : are_texts ? mixed(tail) ^ head
                                   : head;
        for (Size slot = (Size)(mixed(key) >> (64 - bits));; slot = (slot + 1) & mask) {
            if (!table[slot]) {
                if (2 * distinct > mask)
                    return -1;
                firsts[distinct] = (int32_t)i;
                table[slot] = (int32_t)++distinct;
            }
            Size first = firsts[table[slot] - 1];
            if (words[step * first] == head &&
                (is_long ? !memcmp(text_of(views + first, buffers), text, views[i].length)
                         : words[step * first + step - 1] == tail)) {
                codes[i] = table[slot] - 1;
                break;
            }
        }
    }
    return distinct;
}

EXPORT Size number_texts(const View *views, const char *const *buffers, Size count, int32_t *table,
                         Size bits, int64_t *codes, int32_t *firsts) {
    return number_items(views, buffers, true, count, table, bits, codes, firsts);
}

EXPORT Size number_keys(const uint64_t *keys, Size count, int32_t *table, Size bits, int64_t *codes,
                        int32_t *firsts) {
    return number_items(keys, NULL, false, count, table, bits, codes, firsts);
}
