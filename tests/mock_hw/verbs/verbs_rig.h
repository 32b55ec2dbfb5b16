/* Two ends on a verbs device, `a` and `b`, each with one queue pair and one region. */
#ifndef VERBS_RIG_H
#define VERBS_RIG_H

#include "mock_test.h"

#include <errno.h>
#include <infiniband/verbs.h>

enum {
    BYTES = 256 * 1024,
    DEPTH = 8,
    INLINE_BYTES = 64,
    GID_IPV4 = 3,
    GID_IPV6 = 5,
    QKEY = 0x1234,
    PSN = 77,
    ALL_ACCESS =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

struct end {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_srq *srq; /* if not NULL, new queue pairs and receives use it */
    struct ibv_mr *mr;
    uint8_t *memory;
    struct ibv_sge sge;
    struct ibv_qp_attr attr; /* what connect_qp() uses */
};

extern struct end a, b;

void open_end(struct end *end, int device, enum ibv_qp_type type);
/* Gives the end a shared receive queue, and a new queue pair on it. */
void share_receives(struct end *end);
void close_end(struct end *end);
struct ibv_qp *new_qp(const struct end *end, enum ibv_qp_type type);
void default_attributes(struct end *end);
enum ibv_qp_state state_of(struct ibv_qp *qp);
const char *state_name(enum ibv_qp_state state);
/* The attributes that a step forward to `state` requires. */
int mask_for(enum ibv_qp_type type, enum ibv_qp_state state);
/* Return the first error of ibv_modify_qp. */
int step_to(struct end *end, struct ibv_qp *qp, enum ibv_qp_state state);
int connect_qp(struct end *end, struct ibv_qp *qp, uint32_t peer);
void open_pair(const char *fabric, enum ibv_qp_type type);
void connect_pair(void);
/* open_pair() for RC, then connect_pair(). */
void start(const char *fabric);
/* Closes both ends, and checks that nothing is left. */
int close_pair(void **state);

/* A signalled request from the start of a's memory to the start of b's. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, uint32_t length);
int post(struct ibv_qp *qp, struct ibv_send_wr wr);
int post_receive(struct end *end, uint32_t length);
struct ibv_wc next(const struct end *end);
/* Posts on `a`, and gives the status of its completion. */
enum ibv_wc_status run(struct ibv_send_wr wr);
enum ibv_event_type next_event(const struct end *end);

int run_rule_tests(void);
int run_fault_tests(void);
int run_feature_tests(void);
int run_program_tests(void);

#endif
