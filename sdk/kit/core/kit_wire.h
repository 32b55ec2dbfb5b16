/* Big-endian integers at any alignment. */
#ifndef KIT_WIRE_H
#define KIT_WIRE_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define KIT_WIRE_ACCESSORS(bits)                                        \
    static inline void kit_put##bits(uint8_t *at, uint##bits##_t value) \
    {                                                                   \
        value = htobe##bits(value);                                     \
        memcpy(at, &value, sizeof value);                               \
    }                                                                   \
    static inline uint##bits##_t kit_get##bits(const uint8_t *at)       \
    {                                                                   \
        uint##bits##_t value;                                           \
        memcpy(&value, at, sizeof value);                               \
        return be##bits##toh(value);                                    \
    }

/* kit_put16, kit_get16, kit_put32, kit_get32, kit_put64 and kit_get64. */
KIT_WIRE_ACCESSORS(16)
KIT_WIRE_ACCESSORS(32)
KIT_WIRE_ACCESSORS(64)

#endif
