/* The specimen's entry points, endpoints and memory. */
#include <arpa/inet.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "specimen.h"

#define BLOB_MAGIC UINT64_C(0x6e656d6963657073)

bool traits[TRAIT_COUNT];
static char name[96] = "specimen";
static struct endpoint *first_endpoint;

static void read_traits(const char *list)
{
    static const char *const names[] = {
#define QUIRK(trait) #trait,
#define BUG(trait, rule, words) #trait,
#define LEGAL(trait, rule, words) #trait,
#include "traits.def"
    };

    for (size_t length; list && (length = strcspn(list, ",")) > 0; list += length + (list[length] == ',')) {
        size_t i = 0;
        while (i < TRAIT_COUNT && (strlen(names[i]) != length || strncmp(names[i], list, length) != 0))
            i++;
        if (i == TRAIT_COUNT)
            abort();
        traits[i] = true;
    }
}

/* A process of the plugin's own, outside the worker's group. Its number goes to a file. */
static void start_daemon(void)
{
    pid_t pid = fork();

    if (pid == 0) {
        setsid();
        sleep(100);
        _exit(0);
    }
    FILE *file = fopen(getenv("SPECIMEN_FILE"), "ae");
    if (file) {
        fprintf(file, "%d\n", (int)pid);
        fclose(file);
    }
}

static void shut_channels_down(void)
{
    for (const struct channel *ch = first_endpoint ? first_endpoint->channels : NULL; ch; ch = ch->next)
        shutdown(ch->fd, SHUT_RDWR);
}

__attribute__((constructor)) static void on_load(void)
{
    read_traits(getenv("SPECIMEN"));
    if (IS(ABORTS_ON_LOAD))
        abort();
    if (IS(IGNORES_SIGPIPE))
        signal(SIGPIPE, SIG_IGN);
    if (IS(PRINTS))
        printf("specimen is loaded\n");
    if (IS(SETS_VARIABLE))
        setenv("SPECIMEN_LOADED", "1", 1);
    if (IS(CHILD_SHUTS_DOWN))
        pthread_atfork(NULL, NULL, shut_channels_down);
    if (IS(FORKS))
        start_daemon();
    if (IS(ODD_NAME)) {
        snprintf(name, sizeof(name), "<a href=\"x\">&\x1b[2J\n%%n]]>\xff\xe2\x80\xae \xe7\xbd\x91");
        fprintf(stderr, "%s\n", name);
    }
}

/* Still reachable, so that it is the suite that reports it and not a sanitizer. */
void leak(size_t bytes)
{
    static _Atomic(void *) chain;
    void **block = malloc(bytes);

    if (block)
        *block = atomic_exchange(&chain, block);
}

struct region *find_region(struct region *list, uint64_t addr, uint64_t bytes)
{
    for (struct region *r = list; r; r = r->next) {
        uint64_t size = r->blob.size - IS(LAST_BYTE_REFUSED);
        if (addr >= r->alias && addr - r->alias <= size &&
            (IS(LENGTH_WRAPS) ? (uint32_t)bytes : bytes) <= size - (addr - r->alias))
            return r;
        if (IS(FINDS_BY_START) && addr == r->alias)
            break;
    }
    return NULL;
}

static uint32_t count_regions(const struct region *list)
{
    uint32_t count = 0;

    for (; list; list = list->next)
        count++;
    return count;
}

static int32_t register_memory(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    static _Atomic(void *) newest;
    struct endpoint *ep = ctx;

    (void)tag;
    if (!mem || !mem->addr || !handle)
        return HCCL_E_PTR;
    if (IS(VERY_SLOW) && mem->size > UINT32_MAX)
        sleep(60);
    pthread_mutex_lock(&ep->lock);
    bool full = (IS(SLOTS_NOT_REUSED) && ++ep->registered > 64) ||
                (IS(FEW_REGIONS) && count_regions(ep->regions) == 3) ||
                (IS(REFUSES_HUGE) && mem->size > UINT32_MAX) ||
                (IS(REFUSES_OVERLAP) && find_region(ep->regions, (uintptr_t)mem->addr + 1, 1));
    struct region *r = full ? NULL : calloc(1, sizeof(*r));
    if (r) {
        *r = (struct region){ep->regions,
                             {BLOB_MAGIC, (uintptr_t)mem->addr, mem->size, (uint64_t)getpid()},
                             (uintptr_t)mem->addr,
                             0,
                             NULL};
        ep->regions = r;
    }
    pthread_mutex_unlock(&ep->lock);
    if (IS(REGISTER_CLEARS))
        memset(mem->addr, 0, 8);
    *handle = r;
    newest = r;
    if (IS(SHARED_HANDLE)) {
        usleep(1000);
        *handle = newest;
    }
    return r ? HCCL_SUCCESS : HCCL_E_MEMORY;
}

static struct region **find_link(struct region **link, const void *handle)
{
    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

static int32_t unregister_memory(void *ctx, void *handle)
{
    struct endpoint *ep = ctx;

    pthread_mutex_lock(&ep->lock);
    for (struct region *other = ep->regions; other && IS(UNREGISTERS_BY_ADDRESS); other = other->next) {
        if (other != handle && *find_link(&ep->regions, handle) &&
            other->alias == ((struct region *)handle)->alias)
            other->blob.size = 0;
    }
    struct region **link = find_link(&ep->regions, handle), *r = *link;
    int32_t result = r ? HCCL_SUCCESS : HCCL_E_NOT_FOUND;
    if (r)
        *link = r->next;
    pthread_mutex_unlock(&ep->lock);
    free(r);
    if (IS(LEAKS_REGION))
        leak(sizeof(void *));
    return result;
}

static int32_t memory_export(void *ctx, void *handle, void **desc, uint32_t *desc_len)
{
    static _Thread_local struct blob copy;
    struct endpoint *ep = ctx;

    if (!desc || !desc_len)
        return HCCL_E_PTR;
    pthread_mutex_lock(&ep->lock);
    const struct region *r = *find_link(&ep->regions, handle);
    if (r)
        copy = r->blob;
    if (IS(LEAKS_SECOND_EXPORT) && ep->exported++ > 0)
        leak(sizeof(copy));
    pthread_mutex_unlock(&ep->lock);
    *desc = &copy;
    *desc_len = sizeof(copy);
    return r ? HCCL_SUCCESS : HCCL_E_NOT_FOUND;
}

static int32_t memory_import(void *ctx, const void *desc, uint32_t desc_len, CommMem *mem)
{
    struct endpoint *ep = ctx;
    struct blob blob;

    if (!desc || !mem)
        return HCCL_E_PTR;
    if (desc_len != sizeof(blob))
        return HCCL_E_PARA;
    memcpy(&blob, desc, sizeof(blob));
    if (IS(ONE_IMPORT_PER_ADDRESS) && find_region(ep->imports, blob.addr, 1))
        return HCCL_E_AGAIN;
    struct region *r = blob.magic == BLOB_MAGIC || IS(TRUSTS_DESCRIPTOR) ? calloc(1, sizeof(*r)) : NULL;
    if (!r)
        return HCCL_E_PARA;
    pthread_mutex_lock(&ep->lock);
    *r = (struct region){ep->imports, blob, IS(VIRTUAL_ADDRESSES) ? (ep->serial + 1) << 48 : blob.addr,
                         ep->serial + 1, desc};
    ep->serial++;
    ep->imports = r;
    pthread_mutex_unlock(&ep->lock);
    mem->addr = (void *)r->alias;
    mem->size = IS(IMPORT_SIZE_16_BITS) ? (uint16_t)blob.size : blob.size;
    return HCCL_SUCCESS;
}

static int32_t memory_unimport(void *ctx, const void *desc, uint32_t desc_len)
{
    struct endpoint *ep = ctx;

    if (!desc || desc_len != sizeof(struct blob))
        return HCCL_E_PARA;
    pthread_mutex_lock(&ep->lock);
    struct region **link = &ep->imports;
    while (*link && (IS(UNIMPORT_BY_POINTER) ? (*link)->imported_from != desc
                                             : memcmp(&(*link)->blob, desc, desc_len) != 0))
        link = &(*link)->next;
    struct region *r = *link;
    int32_t result = r ? HCCL_SUCCESS : HCCL_E_NOT_FOUND;
    if (r)
        *link = r->next;
    pthread_mutex_unlock(&ep->lock);
    free(r);
    return result;
}

static int32_t get_listen_port(void *ctx, uint32_t *port)
{
    struct endpoint *ep = ctx;

    if (!port)
        return HCCL_E_PTR;
    pthread_mutex_lock(&ep->lock);
    const struct listener *listener = ep->listen_port ? NULL : open_listener(ep, 0);
    if (listener)
        ep->listen_port = listener->port;
    /* Adding one keeps it wrong when the two bytes are equal. */
    *port =
        IS(PORT_IN_NETWORK_ORDER) ? htons(ep->listen_port) + (ep->listen_port % 257 == 0) : ep->listen_port;
    pthread_mutex_unlock(&ep->lock);
    return *port ? HCCL_SUCCESS : HCCL_E_UNAVAIL;
}

static void *idle(void *argument)
{
    pause();
    return argument;
}

/* What a plugin may keep: one thread for good, and a cache that takes a while to fill. */
static void fill_caches(void)
{
    static atomic_int made;
    pthread_t thread;
    int count = made++;

    if (count < 20)
        leak(1000);
    if (count == 1 && pthread_create(&thread, NULL, idle, NULL) == 0)
        pthread_detach(thread);
}

static int32_t init_endpoint(void *ctx)
{
    struct endpoint *ep = ctx;
    int fd = bound_socket(&ep->addr, 0, false);
    pthread_t thread;

    ep->failed_init = fd < 0;
    if (fd < 0)
        return HCCL_E_UNAVAIL;
    close(fd);
    if (IS(CACHES))
        fill_caches();
    if (IS(LEAKS_THREAD) && pthread_create(&thread, NULL, idle, NULL) == 0)
        pthread_detach(thread);
    if (IS(LEAKS_MAPPING) && mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        return HCCL_E_MEMORY;
    return HCCL_SUCCESS;
}

static void free_regions(struct region *list)
{
    for (struct region *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

static int32_t destroy_endpoint(void *ctx)
{
    struct endpoint *ep = ctx;

    if (IS(ENDPOINT_DESTROY_EXITS))
        _exit(0);
    if (IS(ENDPOINT_FREED_TWICE) && ep->failed_init)
        abort();
    if (IS(INFO_CHANGES))
        name[0] = '?';
    if (IS(ENDPOINTS_SHARE_DEVICE) && first_endpoint && first_endpoint->channels)
        first_endpoint->channels->status = HCOMM_CHANNEL_STATUS_FAILED;
    if (first_endpoint && first_endpoint == ep)
        first_endpoint = NULL;
    for (int i = 0; i < MAX_PORTS; i++) {
        if (ep->listeners[i].users > 0 && !IS(LEAKS_LISTENER))
            close(ep->listeners[i].fd);
    }
    for (int i = 0; i < MAX_PENDING; i++) {
        if (ep->pending[i] > 0)
            close(ep->pending[i]);
    }
    free_regions(ep->regions);
    free_regions(ep->imports);
    free(ep);
    return HCCL_SUCCESS;
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static HcommNicPluginInfo info;

    info = (HcommNicPluginInfo){
        .header = {1, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, IS(NO_NAME) ? 44 : sizeof(info), 0},
        .name = IS(NO_NAME) ? NULL : name,
        .protocolCount = 1 + IS(TWO_PROTOCOLS) + IS(INFO_BAD_PROTOCOL),
        .protocols = {1234, IS(TWO_PROTOCOLS) ? COMM_PROTOCOL_ROCE : 500}};
    if (IS(INFO_SWAPPED_HEADER))
        info.header = (CommAbiHeader){HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, 1, sizeof(info), 0};
    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static struct {
        HcommNicEndpointOps ops;
        uint64_t later[3];
    } table;

    if (desc->commAddr.type != COMM_ADDR_TYPE_IP_V4)
        return HCCL_E_NOT_SUPPORT;
    if (IS(ONE_ADDRESS) && desc->commAddr.addr.s_addr != htonl(INADDR_LOOPBACK))
        return HCCL_E_UNAVAIL;
    struct endpoint *ep = calloc(1, sizeof(*ep));
    if (!ep)
        return HCCL_E_MEMORY;
    ep->addr = desc->commAddr;
    pthread_mutex_init(&ep->lock, NULL);
    first_endpoint = first_endpoint ? first_endpoint : ep;
    table.ops = (HcommNicEndpointOps){{1, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD,
                                       IS(ENDPOINT_PRE_RFC) ? 72
                                       : IS(LONG_TABLES)    ? sizeof(table)
                                                            : sizeof(table.ops),
                                       0},
                                      init_endpoint,
                                      IS(ENDPOINT_NO_DESTROY) ? NULL : destroy_endpoint,
                                      register_memory,
                                      unregister_memory,
                                      memory_export,
                                      memory_import,
                                      memory_unimport,
                                      IS(NO_LISTEN_PORT) ? NULL : get_listen_port};
    *outCtx = ep;
    *outOps = &table.ops;
    return HCCL_SUCCESS;
}
