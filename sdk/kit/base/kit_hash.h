/* SPDX-License-Identifier: Apache-2.0 */
/* SplitMix64 and FNV-1a: repeatable, and no defence against a chosen input. Seeded results depend on them. */
#ifndef KIT_HASH_H
#define KIT_HASH_H

#include <stddef.h>
#include <stdint.h>

#define KIT_RANDOM_STEP UINT64_C(0x9e3779b97f4a7c15)
#define KIT_FNV32_START UINT32_C(2166136261)
#define KIT_FNV64_START UINT64_C(0xcbf29ce484222325)

/* SplitMix64's finaliser. */
static inline uint64_t kit_mix(uint64_t z)
{
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static inline uint64_t kit_random(uint64_t *state)
{
    return kit_mix(*state += KIT_RANDOM_STEP);
}

/* The first number that `seed` gives: a hash of it, and a repeatable choice. */
static inline uint64_t kit_scatter(uint64_t seed)
{
    return kit_random(&seed);
}

static inline uint32_t kit_fnv32(uint32_t hash, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 16777619U;
    return hash;
}

static inline uint64_t kit_fnv64_text(uint64_t hash, const char *text)
{
    for (; *text != '\0'; text++)
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3U;
    return hash;
}

#endif
