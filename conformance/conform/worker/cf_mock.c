/* SPDX-License-Identifier: Apache-2.0 */
/* The suite's hold on the mock hardware: its faults, and the devices that this process sees. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>

#include "cf_worker.h"
#include "kit_base.h"
#include "tool_json.h"
#include "tool_text.h"

enum {
    MAX_FABRIC_BYTES = 4 << 20
};

/* In the order of enum cf_mock's bits. */
static const char *const libraries[] = {"libibverbs.so.1", "liburma.so.0"};

/* False unless the plugin has loaded that library, and it is the mock. A mock is never unloaded. */
static bool find(uint32_t index, const char *name, void *function)
{
    void *library = dlopen(libraries[index], RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = library ? dlsym(library, name) : NULL;

    if (library)
        dlclose(library);
    memcpy(function, &symbol, sizeof(symbol));
    return symbol != NULL;
}

static size_t ask(uint32_t index, const char *name)
{
    size_t (*count)(void);

    return find(index, name, &count) ? count() : 0;
}

uint8_t cf_mocks_in_use(void)
{
    uint8_t mocks = 0;

    for (uint32_t i = 0; i < CF_COUNT(libraries); i++)
        mocks |= (uint8_t)((ask(i, "hcomm_mock_live_objects") > 0) << i);
    return mocks;
}

void cf_inject(const char *fault)
{
    int (*inject)(const char *fault);
    bool taken = false;

    for (uint32_t i = 0; i < CF_COUNT(libraries); i++)
        taken = (find(i, "hcomm_mock_inject", &inject) && inject(fault) == 0) || taken;
    if (!taken)
        cf_omit(CF_UNSEEN, "no mock device at this end takes a fault");
}

size_t cf_strikes(void)
{
    size_t strikes = 0;

    for (uint32_t i = 0; i < CF_COUNT(libraries); i++)
        strikes += ask(i, "hcomm_mock_strikes");
    return strikes;
}

static void read_fabric(struct tool_document *fabric)
{
    static const char empty[] = "{\"version\": 1}";
    const char *path = getenv(CF_FABRIC_ENV);
    struct tool_text text = {empty, sizeof(empty) - 1, NULL};

    if (path && path[0]) {
        FILE *file = fopen(path, "re");
        if (!file || (errno = tool_text_read(file, MAX_FABRIC_BYTES, &text)) != 0)
            cf_system_failed("read the fabric file");
        fclose(file);
    }
    if (!tool_json_parse(fabric, text.bytes, text.size))
        cf_cannot_run("the suite cannot read the fabric file: %s", fabric->error);
    free(text.owned);
}

/* As the mock holds an address. */
static struct in6_addr mapped(const CommAddr *addr)
{
    struct in6_addr made = {.s6_addr = {[10] = 0xff, 0xff}};
    size_t bytes = addr->type == COMM_ADDR_TYPE_IP_V4 ? sizeof(addr->addr) : sizeof(made);

    memcpy(made.s6_addr + sizeof(made) - bytes, addr->raws, bytes);
    return made;
}

/* In its place, so that no index changes, and so that what is sent to the old address does not arrive. */
static void replace_address(struct tool_node device, const CommAddr *addr, const CommAddr *new_addr)
{
    const CommAddr replacement = {.type = COMM_ADDR_TYPE_IP_V6, .addr6 = mapped(new_addr)};
    struct in6_addr old = mapped(addr), held;

    if (!tool_member(device, "addresses").json)
        json_object_set_new(device.json, "addresses", json_pack("[ss]", "127.0.0.1", "::1"));
    struct tool_node addresses = tool_member(device, "addresses");
    for (size_t i = 0; i < json_array_size(addresses.json); i++) {
        if (tool_address(tool_item(addresses, i), held.s6_addr) && memcmp(&held, &old, sizeof(old)) == 0)
            json_array_set_new(addresses.json, i, json_string(kit_address_spell(&replacement).text));
    }
}

void cf_alter_devices(const CommAddr *addr, const CommAddr *new_addr, uint32_t mtu_bytes, const char *follows)
{
    struct tool_document fabric = {.file = ""};

    tool_exit_without_memory("hcomm-conform", 2);
    read_fabric(&fabric);
    if (!tool_member(tool_top(&fabric), "devices").json)
        json_object_set_new(fabric.root, "devices",
                            json_pack("[{ssss}{ssss}]", "name", "mock_roce0", "kind", "verbs", "name",
                                      "udma0", "kind", "urma"));
    struct tool_node devices = tool_member(tool_top(&fabric), "devices");
    for (size_t i = 0; i < json_array_size(devices.json); i++) {
        struct tool_node device = tool_item(devices, i);

        if (new_addr)
            replace_address(device, addr, new_addr);
        if (mtu_bytes > 0)
            json_object_set_new(device.json, "mtu", json_integer(mtu_bytes));
        if (follows && strcasecmp(tool_string(tool_member(device, "kind"), ""), "verbs") == 0) {
            json_object_del(device.json, "profile");
            json_object_set_new(device.json, "follows", json_string(follows));
        }
    }
    int fd = memfd_create("fabric", MFD_CLOEXEC);
    if (fd < 0 || json_dumpfd(fabric.root, fd, 0) != 0 ||
        setenv(CF_FABRIC_ENV, cf_format("/proc/self/fd/%d", fd).text, 1) != 0)
        cf_system_failed("write a fabric file");
    json_decref(fabric.root);
}
