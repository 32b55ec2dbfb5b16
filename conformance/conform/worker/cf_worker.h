/* A worker's dealings with its runner, with the other worker and with the plugin. Both workers of a case
 * run the same function with the same seed, so they agree on what happens next without saying it. */
#ifndef CF_WORKER_H
#define CF_WORKER_H

#include <pthread.h>
#include <stdnoreturn.h>

#include <hcomm_nic_caps.h>
#include <hcomm_nic_diag.h>

#include "cf_plan.h"

/* ---- Verdicts. Any thread may give one, and the first stands. ---- */

noreturn void cf_fail(const char *expected, const char *seen_format, ...) CF_PRINTF(2);
noreturn void cf_fail_in(uint32_t slot, const char *expected, const char *seen_format, ...) CF_PRINTF(3);
noreturn void cf_skip(const char *format, ...) CF_PRINTF(1);
noreturn void cf_omit(enum cf_omission omission, const char *format, ...) CF_PRINTF(2);

/* The case goes on and may still fail, but can no longer pass. */
void cf_leave_out(enum cf_omission omission, const char *format, ...) CF_PRINTF(2);

/* Until this is called with NULL, a failure is the suite's own doing, as `excuse` says. */
void cf_excuse(const char *excuse);
noreturn void cf_cannot_run(const char *format, ...) CF_PRINTF(1);

/* The suite itself cannot `what`, for the cause in errno. That is no verdict on the plugin. */
noreturn void cf_system_failed(const char *what);
noreturn void cf_abandon(void);
void cf_note(const char *format, ...) CF_PRINTF(1);
void cf_hint(const char *text);

/* Failures from now on are doubtful, or no longer are. */
void cf_doubt(bool doubtful);

/* Passes, and tells the runner that this process is about to end or stop on purpose. */
void cf_give_notice(void);

/* That, and raises SIGKILL or SIGSTOP. */
noreturn void cf_leave(int signal_number);

/* Hands a gate's findings to the runner. */
void cf_publish(struct cf_facts *facts, enum cf_stage stage);
void cf_publish_path(const char *path);
void cf_survey_libraries(struct cf_survey *survey, const struct cf_plan *plan);
void cf_survey(struct cf_survey *survey, struct cf_world *w);

static inline void cf_need(bool condition, const char *what)
{
    if (!condition)
        cf_skip("the plugin has no working %s", what);
}

/* Zeroed pages, outside the heap that the leak cases measure. */
void *cf_map(size_t bytes);
void *cf_map_at(void *address, size_t bytes);

/* ---- Calls. Each is on the board while it lasts, so the runner can name it and time it. ---- */

/* An endpoint or a channel, with the host's copy of its table. */
struct cf_object {
    void *ctx;
    bool live;
    union {
        HcommNicEndpointOps endpoint;
        HcommNicChannelOps channel;
    } ops;
};

/* A slot's arguments by meaning. A slot takes those that it has. */
struct cf_args {
    uint64_t of[ABI_PARAM_KINDS];
};

void cf_enter(const char *name);
void cf_exit(void);

/* NULL and broken slots answer NOT_SUPPORT, or 0 for init. */
int32_t cf_call(const struct cf_object *object, enum abi_slot_id slot, const struct cf_args *args);

/* Fails unless `result` is 0. */
void cf_expect_success(enum abi_slot_id slot, int32_t result);

enum cf_patience {
    CF_PATIENCE_USUAL,
    CF_PATIENCE_LONELY,   /* the peer is absent */
    CF_PATIENCE_LENGTHY,  /* as long as that; the work is so large that being late only cuts the case short */
    CF_PATIENCE_MAY_BLOCK /* blocking is legal, but leaves nothing to test */
};

/* For this thread's later calls. */
void cf_set_patience(enum cf_patience patience);

struct cf_thread {
    pthread_t id;
    void (*run)(struct cf_world *w, uint32_t index);
    struct cf_world *w;
    uint32_t index;
};

/* `index` is below CF_MAX_CALLERS - 1, and unique among running threads. */
void cf_thread_start(struct cf_thread *thread, void (*run)(struct cf_world *, uint32_t), struct cf_world *w,
                     uint32_t index);
void cf_thread_join(struct cf_thread *thread);

/* ---- The link to the other worker, which never passes through the plugin. ---- */

/* A hub has one to each spoke. The choice holds for all threads. */
void cf_use_link(uint32_t index);
void cf_send(const void *data, size_t bytes);
void cf_receive(void *data, size_t bytes);

/* True if a message is waiting, or the other worker has gone. */
bool cf_link_ready(int timeout_ms);

void cf_swap(const void *mine, void *theirs, size_t bytes);
void cf_tell(void);
void cf_hear(void);
void cf_meet(void);
bool cf_both(bool mine);

/* ---- The mock hardware ---- */

uint8_t cf_mocks_in_use(void);

/* A fault as the fabric file writes it, counted from now. */
void cf_inject(const char *fault);
size_t cf_strikes(void);

/* Before the plugin is loaded, changes this process's devices. NULL or 0 leaves that property alone. */
void cf_alter_devices(const CommAddr *addr, const CommAddr *new_addr, uint32_t mtu_bytes,
                      const char *follows);

/* ---- The plugin ---- */

struct cf_plugin {
    void *library; /* NULL for the built-in transport */
    HcommNicPluginGetInfoFunc get_info;
    HcommNicPluginCreateEndpointFunc create_endpoint;
    HcommNicPluginCreateChannelFunc create_channel;
    HcommNicPluginGetExtensionFunc get_extension;
    const HcommNicPluginInfo *info;
};

/* Gives no verdict on a file that needs a sanitizer's runtime which this process lacks. */
void cf_check_runtime(const char *path);

/* Takes the plugin as far as `stage`: CF_STAGE_OPENED, _EXPORTS or _INFO. */
void cf_load(struct cf_plugin *plugin, const struct cf_plan *plan, enum cf_stage stage);

/* The built-in transport has no file, so its entry points go through the framework's public calls. */
void cf_load_built_in(struct cf_plugin *plugin, CommProtocol protocol);

const void *cf_extension(const struct cf_plugin *plugin, const char *name, uint32_t version);

/* The calling thread's copy, or NULL unless the plugin has the extension, with a valid header. */
const HcommNicCaps *cf_caps(const struct cf_plugin *plugin);
const HcommNicDiagOps *cf_diag(const struct cf_plugin *plugin);

/* Create, check, copy and init, with the host's roll-back. `failed_in` names the step that failed. */
int32_t cf_create_endpoint(const struct cf_plugin *plugin, const EndpointDesc *desc,
                           struct cf_object *endpoint, const char **failed_in);
int32_t cf_create_channel(const struct cf_plugin *plugin, const struct cf_object *endpoint,
                          const HcommChannelDesc *desc, struct cf_object *channel, const char **failed_in);

/* Does nothing unless the object is live. */
int32_t cf_destroy(struct cf_object *object, enum abi_slot_id slot);

#endif
