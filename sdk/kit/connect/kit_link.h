/* One connection of the rendezvous, and the messages on it. Private to the kit; all under the lock. */
#ifndef KIT_LINK_H
#define KIT_LINK_H

#include "kit_reactor.h"
#include "kit_runtime.h"

/*
 *   client                        server
 *   HELLO  ---------------------> waits here until a channel of that name and peer exists
 *          <--------------------- HELLO, OFFER
 *   OFFER  --------------------->
 *          <--------------------- DONE
 *
 * Either may send REFUSE instead. After DONE the connection is the transport's.
 */
enum kit_message_type {
    KIT_MESSAGE_HELLO = 1,
    KIT_MESSAGE_OFFER,
    KIT_MESSAGE_DONE,
    KIT_MESSAGE_REFUSE,
};

enum {
    KIT_MESSAGE_HEADER_BYTES = 12,
    KIT_SHORT_MESSAGE_BYTES = 256,
    KIT_OFFER_MESSAGE_BYTES = 16 << 20,
};

struct kit_hello {
    uint32_t protocol;
    uint32_t notify_num;
    uint64_t endpoint_id;
    struct kit_address address;
    uint16_t wire_version;
    bool big_endian;
    char name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
};

struct kit_link {
    struct kit_watch watch;
    struct kit_reactor *reactor;
    void *owner;
    uint32_t limit_bytes; /* of a message that may arrive */

    uint8_t header[KIT_MESSAGE_HEADER_BYTES];
    size_t received_bytes;
    uint16_t type; /* an enum kit_message_type, if the peer is honest */
    uint8_t *body;
    uint32_t body_bytes;
    int received_fd;

    uint8_t *out;
    size_t out_sent, out_bytes;
    int out_fd;
};

/* Takes `fd`, also on failure, which is logged. */
struct kit_link *kit_link_open(struct kit_reactor *reactor, int fd, uint32_t events,
                               void (*on_ready)(struct kit_watch *, uint32_t), void *owner);
void kit_link_close(struct kit_link *link); /* NULL does nothing */
int kit_link_detach(struct kit_link *link); /* frees the link and returns its socket */

/* These return 0, EAGAIN or why the link is finished: EPIPE at the end, EPROTO for foreign bytes. */
int kit_link_receive(struct kit_link *link); /* 0: `type` and `body` hold a message, until the next call */
int kit_link_flush(struct kit_link *link);

/* Queues a message and returns its body for the caller to fill, or NULL with no memory. */
uint8_t *kit_link_queue(struct kit_link *link, enum kit_message_type type, size_t bytes);
bool kit_link_queue_hello(struct kit_link *link, const struct kit_hello *hello);

/* Tells the peer why, if that can be done at once. */
void kit_link_refuse(struct kit_link *link, HcommChannelLinkStatus status, const char *reason);

bool kit_hello_decode(const uint8_t *body, size_t bytes, struct kit_hello *hello);

/* Words for what these calls return. */
const char *kit_link_strerror(int error);

#endif
