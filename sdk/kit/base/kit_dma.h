/*
 * Brackets accesses to registered memory that stand in for a NIC's. The peer process orders them, which
 * ThreadSanitizer cannot see, so it is told to ignore them. In any other build these are empty.
 */
#ifndef KIT_DMA_H
#define KIT_DMA_H

#include <stdint.h>
#include <string.h>

#if defined(__SANITIZE_THREAD__)
#define KIT_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define KIT_THREAD_SANITIZER
#endif
#endif

#ifdef KIT_THREAD_SANITIZER
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
#define kit_dma_begin() AnnotateIgnoreWritesBegin(__FILE__, __LINE__)
#define kit_dma_end() AnnotateIgnoreWritesEnd(__FILE__, __LINE__)
#else
#define kit_dma_begin() ((void)0)
#define kit_dma_end() ((void)0)
#endif

#define KIT_DMA_MOVE(bits, to, from)                                                     \
    do {                                                                                 \
        typedef volatile uint##bits##_t kit_word __attribute__((aligned(1), may_alias)); \
        *(kit_word *)(to) = *(const kit_word *)(from);                                   \
    } while (0)

/*
 * Callers poll flags and clear them, so 1, 2, 4 or 8 bytes are one load and one store, and under 8 no byte is
 * stored twice. memcpy promises neither. These are also the messages whose latency counts.
 */
static inline void kit_dma_copy(uint8_t *to, const uint8_t *from, size_t bytes)
{
    kit_dma_begin();
    if (bytes == 8) {
        KIT_DMA_MOVE(64, to, from);
    } else if (bytes > 16) {
        memcpy(to, from, bytes);
    } else if (bytes > 8) {
        KIT_DMA_MOVE(64, to, from);
        KIT_DMA_MOVE(64, to + bytes - 8, from + bytes - 8);
    } else {
        if (bytes & 4)
            KIT_DMA_MOVE(32, to, from);
        if (bytes & 2)
            KIT_DMA_MOVE(16, to + (bytes & 4), from + (bytes & 4));
        if (bytes & 1)
            KIT_DMA_MOVE(8, to + (bytes & 6), from + (bytes & 6));
    }
    kit_dma_end();
}

#endif
