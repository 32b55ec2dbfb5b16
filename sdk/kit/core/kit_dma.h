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

/* The smallest messages are the ones whose latency counts, so they skip the call. */
static inline void kit_dma_copy(uint8_t *to, const uint8_t *from, size_t bytes)
{
    const size_t word = sizeof(uint64_t);

    kit_dma_begin();
    if (bytes >= word && bytes <= 2 * word) {
        memcpy(to, from, word);
        memcpy(to + bytes - word, from + bytes - word, word);
    } else {
        memcpy(to, from, bytes);
    }
    kit_dma_end();
}

#endif
