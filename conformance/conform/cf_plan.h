/* What the runner and its workers share. The runner never loads a plugin: each case runs in fresh workers,
 * which read a plan from a board in shared memory and keep their state there, where it survives a crash. */
#ifndef CF_PLAN_H
#define CF_PLAN_H

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <hcomm_nic_plugin.h>

#include "abi_rules.h"
#include "abi_slots.h"
#include "cf_fields.h"
#include "cf_text.h"

#define CF_WORKER_ARGUMENT "--worker"
#define CF_FABRIC_ENV "HCOMM_MOCK_FABRIC"
/* Asks a worker to exit. Others of its group, such as a debugger, ignore this signal. */
#define CF_DISMISSAL SIGURG
#define CF_NO_SLOT ABI_SLOT_COUNT
#define CF_BIT(n) (UINT64_C(1) << (n))

enum {
    CF_BOARD_FD = 3,
    CF_LINK_FD = 4, /* and from there on, a hub's link to each of its spokes */
    CF_MAX_SPOKES = 3,
    CF_MAX_CASES = 256,
    CF_MAX_CALLERS = 8, /* threads of a worker that call the plugin */
    CF_TYPE_COUNT = HCOMM_DATA_TYPE_FP8E8M0 + 1,
    CF_OP_COUNT = HCOMM_REDUCE_MIN + 1,
    /* A route is a way to ask for an operation: a slot, or from here on a kind of batch entry. */
    CF_BATCH_ROUTE = ABI_SLOT_COUNT,
    CF_ROUTE_COUNT = CF_BATCH_ROUTE + HCOMM_TRANSFER_TYPE_NOTIFY_RECORD + 1,
    /* HCOMM's own plugins give up on a silent peer after 30 s, so a call that needs one gets longer. */
    CF_LONELY_TIMEOUT_S = 45,
    /* The timeouts that a slow plugin gets for a case's count of operations: 65536 at a millisecond each. */
    CF_LONG_TIMEOUTS = 10
};

/* How far the plugin is known to work. A case needs a stage, and a gate case reaches the next. */
enum cf_stage {
    CF_STAGE_NONE,
    CF_STAGE_OPENED,
    CF_STAGE_EXPORTS,
    CF_STAGE_INFO,
    CF_STAGE_ENDPOINT,
    CF_STAGE_MEMORY,
    CF_STAGE_CHANNEL,
    CF_STAGE_DATA
};

/* What the target of a transfer must be calling for it to finish. */
enum cf_progress {
    CF_PROGRESS_STATUS, /* nothing, or getStatus */
    CF_PROGRESS_FENCE,
    CF_PROGRESS_WAIT
};

/* The mock libraries in which a plugin has objects, as bits. */
enum cf_mock {
    CF_MOCK_VERBS = 1,
    CF_MOCK_URMA = 2
};

/* What --require names, in the order of the bits. */
extern const char *const cf_features[];

/* What the gate cases learn. It holds numbers and text alone, since it also crosses between hosts. */
struct cf_facts {
    uint32_t stage;
    uint32_t protocol_count;
    int32_t protocols[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS];
    char name[256];
    char device[128];
    uint64_t present, absent; /* routes; one in neither was not tried */
    uint64_t broken;          /* slots that crashed, hung or failed in a gate, and are called no more */
    uint8_t reduces[CF_ROUTE_COUNT][CF_TYPE_COUNT]; /* the accepted operators, as bits */
    uint32_t progress;
    uint8_t built_in, diagnostics_only, connect_blocks, needs_listen_port, mocks;
};

struct cf_plan {
    uint32_t case_index, variant, side;
    uint32_t spoke;   /* from 1; 0 for a hub, and in a case of one or two workers */
    int32_t protocol; /* or -1 */
    uint64_t seed;
    uint64_t nonce; /* keeps the names of overlapping runs apart */
    uint32_t timeout_s, lonely_timeout_s;
    uint32_t budget_ms; /* optional repetitions stop after this long */
    uint32_t soak_s, required;
    uint8_t strict, two_hosts, wrapped, addr_given;
    uint8_t surveys; /* in place of the case, the worker only fills in the survey */
    CommAddr addr;
    struct cf_settings settings;
    struct cf_facts facts;
    char path[PATH_MAX]; /* empty until --protocol has been looked up, and for the built-in transport */
};

/* In rising order of what explains a case best. */
enum cf_verdict {
    CF_RUNNING,
    CF_ABANDONED, /* the other worker ended first */
    CF_PASSED,
    CF_SKIPPED,
    CF_CANNOT_RUN,
    CF_HUNG,
    CF_FAILED,
    CF_CRASHED
};

/* Why a case was skipped. All but the first leave its rule unproven, whatever its other cases did. */
enum cf_omission {
    CF_INAPPLICABLE,
    CF_UNSEEN,
    CF_REFUSED, /* the plugin declined what it need not do */
    CF_CUT_SHORT
};

/* A line for each item. */
struct cf_survey {
    char libraries[32768]; /* paths */
    char options[32768];   /* NAME=VALUE, for those that caps lists */
};

struct cf_call_state {
    atomic_uint serial; /* odd during a call */
    uint32_t slot, limit_ms;
    uint32_t may_block;  /* blocking here is legal, and only ends the case */
    uint32_t is_lengthy; /* being late here cuts the case short */
    char name[64];
};

struct cf_board {
    struct cf_plan plan;
    struct cf_call_state calls[CF_MAX_CALLERS];
    atomic_uint verdict;
    uint32_t leaving;  /* the worker stops or kills itself as part of the case */
    uint32_t debugged; /* so the exit status is a debugger's, and means nothing */
    uint32_t doubtful; /* the failure is in setting up, or in a timing: another attempt may be fairer */
    uint32_t omission; /* after a pass, the case still counts as skipped */
    atomic_uint dismissed;
    uint32_t slot;
    struct cf_survey survey;
    struct cf_text expected, seen;
    struct cf_text note; /* worth telling, whatever the verdict */
    struct cf_text hint; /* worth telling after a failure */
};

struct cf_world;

enum cf_case_flag {
    CF_SOLO = 1 << 0,       /* one worker */
    CF_GATE = 1 << 1,       /* runs before the rest, and reaches the next stage */
    CF_UNLOADED = 1 << 2,   /* loads the plugin itself */
    CF_EXACT_HEAP = 1 << 3, /* runs with the allocator's caches off */
    CF_DATA_PLANE = 1 << 4, /* not for a diagnostics-only plugin, although it needs no later stage */
    CF_LONG = 1 << 5,       /* may take CF_LONG_TIMEOUTS longer */
    CF_SOAKS = 1 << 6,      /* lasts as long as --soak asks */
    CF_ON_MOCK = 1 << 7,    /* needs a device of the mock hardware */

    /* A hub, which is a client unless it serves, has one endpoint for all its spokes. */
    CF_TWO_SPOKES = 1 << 8,
    CF_THREE_SPOKES = 1 << 9,
    CF_HUB_SERVES = 1 << 10,

    /* Conditions, under which any case can run. */
    CF_OWN_ADDRESSES = 1 << 11, /* each spoke has another */
    CF_QUEUES = 1 << 12,
    CF_NARROW_CLIENT = 1 << 13, /* its MTU is the smaller */
    CF_NARROW_SERVER = 1 << 14,
    CF_SPECIFICATION = 1 << 15,
    CF_PROFILED = 1 << 16,
    CF_MANY_FILES = 1 << 17
};

/* A rule has one or more cases. After a doubtful failure, a case is tried in its next, milder variant. */
struct cf_case {
    enum abi_rule_id rule;
    void (*run)(struct cf_world *w);
    enum cf_stage needs;
    uint32_t flags;
    uint32_t part; /* tells apart the cases that share a function */
    uint32_t fallbacks;
    const char *name; /* among its rule's cases; empty for an only one */
};

extern const struct cf_case cf_cases[];
extern const uint32_t cf_case_count;

uint32_t cf_spoke_count(const struct cf_case *test);

/* How long a case may last, although each call keeps to its timeout. */
uint32_t cf_case_timeout_s(const struct cf_plan *plan);
uint32_t cf_route_slot(uint32_t route);
uint32_t cf_route_effects(uint32_t route);
struct cf_text cf_route_name(uint32_t route);
int64_t cf_now_ms(void);
void cf_sleep_us(uint32_t duration_us);

int cf_worker_main(void);

#endif
