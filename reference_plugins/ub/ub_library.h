/* liburma, loaded at the first use: loading it has effects on the whole process, such as openlog(). */
#ifndef UB_LIBRARY_H
#define UB_LIBRARY_H

#include <stdbool.h>
#include <stdint.h>

#include <urma_api.h>

#define UB_CALLS(CALL)       \
    CALL(init)               \
    CALL(uninit)             \
    CALL(get_device_list)    \
    CALL(free_device_list)   \
    CALL(get_eid_list)       \
    CALL(free_eid_list)      \
    CALL(query_device)       \
    CALL(create_context)     \
    CALL(delete_context)     \
    CALL(get_async_event)    \
    CALL(ack_async_event)    \
    CALL(create_jfc)         \
    CALL(delete_jfc)         \
    CALL(create_jfr)         \
    CALL(delete_jfr)         \
    CALL(create_jetty)       \
    CALL(modify_jetty)       \
    CALL(flush_jetty)        \
    CALL(delete_jetty)       \
    CALL(get_tp_list)        \
    CALL(import_jetty_ex)    \
    CALL(unimport_jetty)     \
    CALL(register_seg)       \
    CALL(unregister_seg)     \
    CALL(import_seg)         \
    CALL(unimport_seg)       \
    CALL(post_jetty_send_wr) \
    CALL(post_jetty_recv_wr) \
    CALL(poll_jfc)

/* The types come from the headers in use, so a changed prototype is a compile error. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator
#define UB_DECLARE_CALL(name) __typeof__(urma_##name) *name;
struct ub_library {
    UB_CALLS(UB_DECLARE_CALL)
};

/* Valid from the first successful ub_library_acquire() on. */
extern struct ub_library ub_urma;

/* Counted, since urma_init() is not. `quiet` logs an absent library or provider as a fact, not an error. */
int32_t ub_library_acquire(bool quiet);
void ub_library_release(void);

/* A status as an errno value. */
int ub_errno(urma_status_t status);

#endif
