/* One UD queue pair, which carries a port's probes and its answers, and the thread that reads it. */
#ifndef ROCE_UD_H
#define ROCE_UD_H

#include "diag_batch.h"
#include "roce_device.h"

enum {
    ROCE_UD_ROUTES = 2 * DIAG_BATCH_MAX_FLOWS,
};

struct roce_way {
    struct diag_ip peer;
    uint16_t src_port;
    uint8_t traffic_class, service_level;
};

struct roce_route {
    struct roce_way way;
    struct ibv_ah *handle;
    int64_t made_ns;
    uint32_t users; /* callers, and sends that have not completed */
};

struct roce_ud_memory;

struct roce_ud {
    const struct roce_device *device;
    struct ibv_pd *pd;
    struct ibv_comp_channel *events;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct roce_ud_memory *memory;
    uint32_t send_depth, receive_depth;
    pthread_t reader;
    bool reading;
    int stop_fd;

    pthread_mutex_t lock; /* everything below, and every post */
    bool answering;
    struct diag_batch *batch; /* which takes the replies, timed by diag_now_ns(); or NULL */
    uint32_t next_send;
    struct roce_route routes[ROCE_UD_ROUTES];
};

int32_t roce_ud_open(const struct roce_device *device, struct roce_ud **out);
void roce_ud_close(struct roce_ud *ud);

/* These need the lock. The first drops it for a while, and sets errno with NULL; the caller ends its use of a
 * route by lowering `users`. */
struct roce_route *roce_ud_route(struct roce_ud *ud, const struct roce_way *way);
/* `length` includes the header. Returns 0 or an errno value, EAGAIN for a full queue. */
int roce_ud_send(struct roce_ud *ud, struct roce_route *route, uint32_t qp_number,
                 const uint8_t header[DIAG_PACKET_HEADER_BYTES], size_t length);

#endif
