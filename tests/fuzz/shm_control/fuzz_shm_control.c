/*
 * What a peer sends on the socket of a built-in channel, once it is connected. Each record is a byte of
 * flags, a length and a message. The channel ends when the socket does, and keeps no descriptor that came. It
 * maps only a file that cannot fault, and gives its own memory only to a request that names it exactly.
 */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_socket.h"
#include "shm.h"
#include "shm_plugin.h"
#include "test.h"

enum {
    REGION_BYTES = 1 << 16,
    MESSAGE_BYTES = 24,
    MAX_RECORDS = 100, /* more than one wake-up takes, and fewer than the socket holds */
    MAX_FD = 64,
    FILE_MASK = 7,
    TRUE_ALLOCATION = 8, /* these put the real ids, which are random, into the message */
    TRUE_REGION = 16,
    MAP_REQUEST = 2,
};

enum file_kind {
    FILE_NONE,
    FILE_SOUND,
    FILE_SHORT,
    FILE_UNSEALED,
    FILE_PIPE
};

static struct end {
    void *endpoint, *handle, *channel;
    HcommNicEndpointOps *ops;
    HcommNicChannelOps *channel_ops;
    uint32_t port;
} target, peer;
static int files[FILE_MASK + 1];
static const EndpointDesc here = {.protocol = COMM_PROTOCOL_PCIE, .loc.locType = ENDPOINT_LOC_TYPE_HOST};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void open_end(struct end *end)
{
    CommMem memory = {COMM_MEM_TYPE_HOST, NULL, REGION_BYTES};

    require(shm_allocate(REGION_BYTES, &memory.addr) == 0 &&
            shm_create_endpoint(&here, &end->endpoint, &end->ops) == 0 &&
            end->ops->registerMemory(end->endpoint, &memory, "fuzz", &end->handle) == 0 &&
            end->ops->getListenPort(end->endpoint, &end->port) == 0);
}

static void set_up(void)
{
    const size_t bytes = REGION_BYTES + sizeof(struct shm_trailer);
    void *base = NULL;
    int ends[2];

    setenv("HCOMM_NIC_LOG_LEVEL", "off", 1);
    open_end(&target);
    open_end(&peer);
    memset(files, -1, sizeof files);
    files[FILE_UNSEALED] = memfd_create("unsealed", MFD_CLOEXEC);
    require(shm_file_create("sound", bytes, &files[FILE_SOUND], &base) == 0 &&
            shm_file_create("short", 4096, &files[FILE_SHORT], &base) == 0 &&
            ftruncate(files[FILE_UNSEALED], (off_t)bytes) == 0 && pipe(ends) == 0);
    files[FILE_PIPE] = ends[0];
}

static void create_channel(struct end *end, HcommSocketRole role)
{
    HcommChannelDesc desc;

    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = here;
    desc.role = role;
    desc.port = (uint16_t)target.port;
    desc.exchangeAllMems = true;
    require(shm_create_channel(end->endpoint, &desc, &end->channel, &end->channel_ops) == 0);
}

static void await_state(const struct end *end, bool ready)
{
    const struct kit_channel_state *channel = kit_channel_state_of(end->channel);
    const uint64_t until_ns = kit_now_ns() + 15 * KIT_NS_PER_S;

    while (ready ? !channel->opened : channel->error == HCCL_SUCCESS) {
        require(kit_now_ns() < until_ns);
        sched_yield();
    }
}

/* The other end's region, as this one knows it. */
static const struct kit_region *region_seen_by(const struct end *end)
{
    return kit_channel_state_of(end->channel)->offered[0];
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < MAX_FD; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void feed(const uint8_t *data, size_t size)
{
    const struct kit_region *wanted = region_seen_by(&peer);
    const struct shm_mapping *given = wanted->aux, *taken = region_seen_by(&target)->aux;
    const int fd = ((struct kit_channel *)peer.channel)->socket.fd;
    bool asked = false, offered = false;

    for (int i = 0; i < MAX_RECORDS && size >= 2 + MESSAGE_BYTES; i++) {
        uint64_t words[MESSAGE_BYTES / sizeof(uint64_t)];
        const size_t length = 1 + (uint8_t)(data[1] - 1) % MESSAGE_BYTES;

        memcpy(words, data + 2, sizeof words);
        if (data[0] & TRUE_ALLOCATION)
            words[1] = words[0] == MAP_REQUEST ? given->id : taken->id;
        if (data[0] & TRUE_REGION)
            words[2] = wanted->token;
        asked = asked || (words[1] == given->id && words[2] == wanted->token);
        offered = offered || (data[0] & FILE_MASK) == FILE_SOUND;
        kit_socket_send(fd, words, length, files[data[0] & FILE_MASK]);
        if (length < MESSAGE_BYTES)
            break;
        data += 2 + MESSAGE_BYTES;
        size -= 2 + MESSAGE_BYTES;
    }
    shutdown(fd, SHUT_WR);
    await_state(&target, false);
    await_state(&peer, false);
    require((given->base == NULL || asked) && (taken->base == NULL || offered));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (target.endpoint == NULL)
        set_up();
    const int descriptors = count_descriptors();
    create_channel(&target, HCOMM_SOCKET_ROLE_SERVER);
    create_channel(&peer, HCOMM_SOCKET_ROLE_CLIENT);
    await_state(&target, true);
    await_state(&peer, true);
    feed(data, size);
    target.channel_ops->destroy(target.channel);
    peer.channel_ops->destroy(peer.channel);
    require(count_descriptors() == descriptors);
    return 0;
}
