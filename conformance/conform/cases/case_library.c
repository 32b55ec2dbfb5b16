/* The library and its endpoints. */
#include <arpa/inet.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <hcomm_nic.h>

#include "cf_cases.h"

enum {
    MAX_LISTENERS = 32
};

void cf_case_loads(struct cf_world *w)
{
    const char *path = w->plan->path;

    if (!path[0]) {
        cf_enter("plugin discovery");
        HcommResult result = HcommNicGetPlugin((CommProtocol)w->plan->protocol, NULL, &path);
        if (result != HCCL_SUCCESS)
            HcommNicLogSearch();
        cf_exit();
        if (result != HCCL_SUCCESS)
            cf_cannot_run("no plugin serves protocol %d; hcomm-info lists those that were found and refused",
                          w->plan->protocol);
        w->facts.built_in = path == NULL;
        cf_publish_path(path ? path : "");
    } else {
        cf_check_runtime(path);
        cf_load(&w->plugin, w->plan, CF_STAGE_OPENED);
    }
    cf_publish(&w->facts, CF_STAGE_OPENED);
}

void cf_case_exports(struct cf_world *w)
{
    cf_load(&w->plugin, w->plan, CF_STAGE_EXPORTS);
    cf_publish(&w->facts, CF_STAGE_EXPORTS);
}

static void read_info(const struct cf_world *w, struct cf_facts *facts)
{
    const HcommNicPluginInfo *info = w->plugin.info;

    cf_enter("the reading of the plugin info");
    snprintf(facts->name, sizeof(facts->name), "%s", info->name ? info->name : "unknown");
    facts->protocol_count = info->protocolCount;
    for (uint32_t i = 0; i < info->protocolCount && i < HCOMM_NIC_PLUGIN_MAX_PROTOCOLS; i++)
        facts->protocols[i] = info->protocols[i];
    cf_exit();
}

void cf_case_info(struct cf_world *w)
{
    read_info(w, &w->facts);
    cf_publish(&w->facts, CF_STAGE_INFO);
    const HcommNicCaps *caps = cf_caps(&w->plugin);
    w->facts.diagnostics_only = caps && !(caps->flags & HCOMM_NIC_CAP_DATA_PLANE) && cf_diag(&w->plugin);
    cf_publish(&w->facts, CF_STAGE_INFO);
}

/* Shows up an info that was left on the stack. */
static __attribute__((noinline)) void dirty_stack(void)
{
    volatile uint8_t junk[16384];

    for (size_t i = 0; i < sizeof(junk); i++)
        junk[i] = 0x5a;
}

void cf_case_info_static(struct cf_world *w)
{
    struct cf_facts before = {0}, after = {0};
    CommAbiHeader header = w->plugin.info->header;

    read_info(w, &before);
    cf_open_endpoint(w);
    cf_close_all(w);
    dirty_stack();
    read_info(w, &after);
    if (memcmp(&header, &w->plugin.info->header, sizeof(header)) != 0 ||
        strcmp(before.name, after.name) != 0 || before.protocol_count != after.protocol_count ||
        memcmp(before.protocols, after.protocols, sizeof(before.protocols)) != 0)
        cf_fail(cf_format("the info of \"%s\", as at load", before.name).text,
                "it has changed: name \"%s\", magicWord 0x%08x, %u protocols", after.name,
                w->plugin.info->header.magicWord, after.protocol_count);
}

/* A section of the plugin's file, with the strings that it refers to. */
struct section {
    const void *entries;
    const char *strings;
    size_t bytes, string_bytes;
};

static struct section find_section(const struct cf_world *w, uint32_t type)
{
    struct stat status;

    if (w->facts.built_in)
        cf_skip("the built-in transport is no library of its own");
    int fd = open(w->plan->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        cf_system_failed("read the plugin's file");
    size_t size = (size_t)status.st_size;
    const char *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        cf_system_failed("map the plugin's file");
    close(fd);
    const Elf64_Ehdr *header = (const void *)file;
    if (header->e_shoff > size || header->e_shoff % 8 != 0 ||
        header->e_shnum > (size - header->e_shoff) / sizeof(Elf64_Shdr))
        cf_skip("the file's section headers cannot be read");
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *found = sections; found < sections + header->e_shnum; found++) {
        if (found->sh_type != type || found->sh_link >= header->e_shnum)
            continue;
        const Elf64_Shdr *names = &sections[found->sh_link];
        if (found->sh_offset <= size && found->sh_size <= size - found->sh_offset &&
            names->sh_offset <= size && names->sh_size <= size - names->sh_offset && names->sh_size > 0 &&
            file[names->sh_offset + names->sh_size - 1] == '\0')
            return (struct section){file + found->sh_offset, file + names->sh_offset, found->sh_size,
                                    names->sh_size};
    }
    cf_skip("the file's section headers are stripped");
}

static const char *string_at(const struct section *section, uint64_t offset)
{
    return offset < section->string_bytes ? section->strings + offset : "";
}

void cf_case_only_exports(struct cf_world *w)
{
    static const char *const allowed[] = {"HcommNicPluginGetInfo", "HcommNicPluginCreateEndpoint",
                                          "HcommNicPluginCreateChannel", "HcommNicPluginGetExtension",
                                          /* Some linkers add these. */
                                          "_init", "_fini", "_edata", "_end", "__end__", "__bss_start",
                                          "__bss_start__", "__bss_end__", "_bss_end__"};
    struct section table = find_section(w, SHT_DYNSYM);
    const Elf64_Sym *symbols = table.entries;
    struct cf_text extra = {""};
    uint32_t count = 0;

    for (size_t i = 0; i < table.bytes / sizeof(*symbols); i++) {
        const char *name = string_at(&table, symbols[i].st_name);
        bool fine = symbols[i].st_shndx == SHN_UNDEF || symbols[i].st_shndx == SHN_ABS ||
                    ELF64_ST_BIND(symbols[i].st_info) == STB_LOCAL;

        for (uint32_t j = 0; j < CF_COUNT(allowed); j++)
            fine = fine || strcmp(name, allowed[j]) == 0;
        if (!fine && count++ < 8)
            cf_append(&extra, ", ", "%s", name);
    }
    if (count > 0)
        cf_fail("only the entry points", "%u more: %s", count, extra.text);
}

void cf_case_no_host_library(struct cf_world *w)
{
    struct section table = find_section(w, SHT_DYNAMIC);
    const Elf64_Dyn *entries = table.entries;

    for (size_t i = 0; i < table.bytes / sizeof(*entries); i++) {
        const char *name = entries[i].d_tag == DT_NEEDED ? string_at(&table, entries[i].d_un.d_val) : "";
        if (strstr(name, "libhcomm.so") || strstr(name, "libhcomm_nic.so"))
            cf_fail("no dependency on the host", "the library needs %s", name);
    }
}

void cf_case_endpoint(struct cf_world *w)
{
    w->checks_teardown = true;
    cf_open_endpoints(w);
    snprintf(w->facts.device, sizeof(w->facts.device), "%.100s", kit_address_spell(&w->desc.commAddr).text);
    cf_publish(&w->facts, CF_STAGE_ENDPOINT);
    cf_meet();
}

void cf_case_endpoints(struct cf_world *w)
{
    struct cf_object other;
    const char *failed_in;

    cf_open_all(w, CF_USUAL_BYTES);
    if (!w->endpoint.ctx)
        cf_skip("the plugin's endpoint has no ctx, so it serves one at a time");
    int32_t result = cf_create_endpoint(&w->plugin, &w->desc, &other, &failed_in);
    if (result != HCCL_SUCCESS)
        cf_note("a second endpoint is refused: %s returned %s", failed_in, cf_result_text(result).text);
    cf_hint("a second endpoint had been created");
    cf_exercise(w, 0);
    cf_destroy(&other, ABI_EP_DESTROY);
    cf_hint("a second endpoint had been created and destroyed");
    cf_exercise(w, 0);
}

void cf_try_unusable_endpoints(struct cf_world *w)
{
    /* The first is set aside for documentation. */
    const CommAddr unusable[] = {{.type = COMM_ADDR_TYPE_IP_V4, .raws = {192, 0, 2, 254}},
                                 {.type = COMM_ADDR_TYPE_ID, .id = INT32_MAX}};

    for (uint32_t i = 0; i < CF_COUNT(unusable); i++) {
        EndpointDesc desc = cf_describe_endpoint(w, &unusable[i]);
        struct cf_object endpoint;
        const char *failed_in;

        cf_hint(cf_format("the endpoint's address was %s", kit_address_spell(&unusable[i]).text).text);
        cf_create_endpoint(&w->plugin, &desc, &endpoint, &failed_in);
        cf_destroy(&endpoint, ABI_EP_DESTROY);
    }
    cf_hint("");
}

void cf_case_endpoint_rollback(struct cf_world *w)
{
    cf_try_unusable_endpoints(w);
    cf_open_endpoint(w);
}

void cf_case_listen_port(struct cf_world *w)
{
    struct sockaddr_storage listeners[MAX_LISTENERS];
    socklen_t sizes[MAX_LISTENERS];
    uint32_t ports[2] = {UINT32_MAX, UINT32_MAX}, opened = 0, matching = 0;

    cf_open_endpoint(w);
    uint32_t before = cf_list_listeners(listeners, sizes, MAX_LISTENERS);
    for (uint32_t i = 0; i < 2; i++) {
        int32_t result = cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
                                 &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&ports[i]}});
        cf_need(i > 0 || result != HCCL_E_NOT_SUPPORT, "getListenPort");
        cf_expect_success(ABI_EP_GET_LISTEN_PORT, result);
    }
    if (ports[0] > UINT16_MAX || ports[0] != ports[1])
        cf_fail_in(ABI_EP_GET_LISTEN_PORT, "one port, twice", "it gave %u and then %u", ports[0], ports[1]);
    /* An earlier listener may be for something else, unless its port is this one with the bytes swapped. */
    for (uint32_t i = 0, after = cf_list_listeners(listeners, sizes, MAX_LISTENERS); i < after; i++) {
        uint16_t port = cf_port_of(&listeners[i]);
        if (port > 0 && (after > before || htons(port) == ports[0]))
            opened = port;
        matching += port == ports[0];
    }
    if (opened > 0 && matching == 0)
        cf_fail_in(ABI_EP_GET_LISTEN_PORT, cf_format("port %u, on which the plugin listens", opened).text,
                   "it gave %u%s", ports[0], ntohs((uint16_t)ports[0]) == opened ? ", in network order" : "");
}
