/*
 * Brackets accesses to registered memory that stand in for a NIC's. The peer process orders them, which
 * ThreadSanitizer cannot see, so it is told to ignore them. In any other build these are empty.
 */
#ifndef KIT_DMA_H
#define KIT_DMA_H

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

#endif
