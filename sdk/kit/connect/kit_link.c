#include "kit_link.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_socket.h"

enum {
    MAGIC = 0x484e4943, /* "HNIC" */
    VERSION = 1,
    HEADER_VERSION = 4,
    HEADER_TYPE = 6,
    HEADER_BYTES = 8,

    HELLO_NOTIFY_NUM = 4,
    HELLO_ENDPOINT = 8,
    HELLO_ADDRESS = 16,
    HELLO_WIRE_VERSION = 32,
    HELLO_BIG_ENDIAN = 34,
    HELLO_NAME = 35, /* to the end, with no NUL */
};

struct kit_link *kit_link_open(struct kit_reactor *reactor, int fd, uint32_t events,
                               void (*on_ready)(struct kit_watch *, uint32_t), void *owner)
{
    struct kit_link *link = malloc(sizeof *link);
    if (link == NULL) {
        kit_log(HCOMM_NIC_LOG_ERROR, "no memory for a connection");
        close(fd);
        return NULL;
    }
    *link = (struct kit_link){.watch = {fd, on_ready},
                              .reactor = reactor,
                              .owner = owner,
                              .limit_bytes = KIT_SHORT_MESSAGE_BYTES,
                              .received_fd = -1,
                              .out_fd = -1};
    if (kit_reactor_watch(reactor, &link->watch, events) == HCCL_SUCCESS)
        return link;
    kit_link_close(link);
    return NULL;
}

int kit_link_detach(struct kit_link *link)
{
    const int fd = link->watch.fd;
    kit_reactor_unwatch(link->reactor, &link->watch);
    if (link->received_fd >= 0)
        close(link->received_fd);
    if (link->out_fd >= 0)
        close(link->out_fd);
    free(link->body);
    free(link->out);
    free(link);
    return fd;
}

void kit_link_close(struct kit_link *link)
{
    if (link != NULL)
        close(kit_link_detach(link));
}

static int read_header(struct kit_link *link)
{
    if (kit_get32(link->header) != MAGIC)
        return EPROTO;
    if (kit_get16(link->header + HEADER_VERSION) != VERSION)
        return EPROTONOSUPPORT;
    link->type = kit_get16(link->header + HEADER_TYPE);
    link->body_bytes = kit_get32(link->header + HEADER_BYTES);
    if (link->body_bytes > link->limit_bytes)
        return EMSGSIZE;
    free(link->body);
    link->body = malloc((size_t)link->body_bytes + 1);
    return link->body != NULL ? 0 : ENOMEM;
}

/* Reads no byte beyond the message, since what follows the last one is the transport's. */
int kit_link_receive(struct kit_link *link)
{
    for (;;) {
        const bool in_header = link->received_bytes < sizeof link->header;
        const size_t done = in_header ? link->received_bytes : link->received_bytes - sizeof link->header;
        const size_t wanted = (in_header ? sizeof link->header : link->body_bytes) - done;
        if (wanted == 0) {
            link->received_bytes = 0;
            return 0;
        }
        const ssize_t received = kit_socket_receive(
            link->watch.fd, (in_header ? link->header : link->body) + done, wanted, &link->received_fd);
        if (received <= 0)
            return received == 0 ? EAGAIN : (int)-received;
        link->received_bytes += (size_t)received;
        const int error = link->received_bytes == sizeof link->header ? read_header(link) : 0;
        if (error != 0)
            return error;
    }
}

int kit_link_flush(struct kit_link *link)
{
    while (link->out_sent < link->out_bytes) {
        const ssize_t sent = kit_socket_send(link->watch.fd, link->out + link->out_sent,
                                             link->out_bytes - link->out_sent, link->out_fd);
        if (sent <= 0)
            return sent == 0 ? EAGAIN : (int)-sent;
        link->out_sent += (size_t)sent;
        if (link->out_fd >= 0)
            close(link->out_fd);
        link->out_fd = -1;
    }
    return 0;
}

uint8_t *kit_link_queue(struct kit_link *link, enum kit_message_type type, size_t bytes)
{
    uint8_t *out = realloc(link->out, link->out_bytes + KIT_MESSAGE_HEADER_BYTES + bytes);
    if (out == NULL)
        return NULL;
    uint8_t *header = out + link->out_bytes;
    link->out = out;
    link->out_bytes += KIT_MESSAGE_HEADER_BYTES + bytes;
    kit_put32(header, MAGIC);
    kit_put16(header + HEADER_VERSION, VERSION);
    kit_put16(header + HEADER_TYPE, (uint16_t)type);
    kit_put32(header + HEADER_BYTES, (uint32_t)bytes);
    return header + KIT_MESSAGE_HEADER_BYTES;
}

bool kit_link_queue_hello(struct kit_link *link, const struct kit_hello *hello)
{
    const size_t name_bytes = strlen(hello->name);
    uint8_t *body = kit_link_queue(link, KIT_MESSAGE_HELLO, HELLO_NAME + name_bytes);
    if (body == NULL)
        return false;
    kit_put32(body, hello->protocol);
    kit_put32(body + HELLO_NOTIFY_NUM, hello->notify_num);
    kit_put64(body + HELLO_ENDPOINT, hello->endpoint_id);
    memcpy(body + HELLO_ADDRESS, hello->address.bytes, sizeof hello->address.bytes);
    kit_put16(body + HELLO_WIRE_VERSION, hello->wire_version);
    body[HELLO_BIG_ENDIAN] = hello->big_endian;
    memcpy(body + HELLO_NAME, hello->name, name_bytes);
    return true;
}

bool kit_hello_decode(const uint8_t *body, size_t bytes, struct kit_hello *hello)
{
    if (bytes < HELLO_NAME || bytes - HELLO_NAME > HCOMM_CHANNEL_NAME_MAX_LEN ||
        memchr(body + HELLO_NAME, '\0', bytes - HELLO_NAME) != NULL)
        return false;
    *hello = (struct kit_hello){.protocol = kit_get32(body),
                                .notify_num = kit_get32(body + HELLO_NOTIFY_NUM),
                                .endpoint_id = kit_get64(body + HELLO_ENDPOINT),
                                .wire_version = kit_get16(body + HELLO_WIRE_VERSION),
                                .big_endian = body[HELLO_BIG_ENDIAN] != 0};
    memcpy(hello->address.bytes, body + HELLO_ADDRESS, sizeof hello->address.bytes);
    memcpy(hello->name, body + HELLO_NAME, bytes - HELLO_NAME);
    return hello->notify_num <= KIT_MAX_NOTIFY_NUM;
}

void kit_link_refuse(struct kit_link *link, HcommChannelLinkStatus status, const char *reason)
{
    const size_t bytes = strnlen(reason, KIT_SHORT_MESSAGE_BYTES - 1);
    uint8_t *body = kit_link_queue(link, KIT_MESSAGE_REFUSE, 1 + bytes);
    if (body == NULL)
        return;
    body[0] = (uint8_t)status;
    memcpy(body + 1, reason, bytes);
    kit_link_flush(link);
}

const char *kit_link_strerror(int error)
{
    switch (error) {
    case EPIPE:
        return "the other end closed the connection";
    case EPROTO:
        return "the other end does not speak this protocol";
    case EMSGSIZE:
        return "a message of the other end is beyond the limit of 256 bytes, or 16 MiB for an offer";
    case EPROTONOSUPPORT:
        return "the other end runs an incompatible release";
    default:
        return kit_strerror(error);
    }
}
