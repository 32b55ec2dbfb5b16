/* SPDX-License-Identifier: Apache-2.0 */
/*
 * libfabric opens its sockets without close-on-exec, and has no setting for it, so a program that the
 * application starts would keep connections and ports alive. It opens them during any call and does not show
 * them, so its own references to four functions are pointed at versions that add the flag.
 */
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ofi.h"

static int private_socket(int domain, int type, int protocol)
{
    return socket(domain, type | SOCK_CLOEXEC, protocol);
}

static int private_socketpair(int domain, int type, int protocol, int ends[2])
{
    return socketpair(domain, type | SOCK_CLOEXEC, protocol, ends);
}

static int private_accept(int listener, struct sockaddr *address, socklen_t *bytes)
{
    return accept4(listener, address, bytes, SOCK_CLOEXEC);
}

static int private_epoll_create(int size)
{
    (void)size;
    return epoll_create1(EPOLL_CLOEXEC);
}

static uintptr_t replacement_for(const char *name)
{
    return strcmp(name, "socket") == 0         ? (uintptr_t)private_socket
           : strcmp(name, "socketpair") == 0   ? (uintptr_t)private_socketpair
           : strcmp(name, "accept") == 0       ? (uintptr_t)private_accept
           : strcmp(name, "epoll_create") == 0 ? (uintptr_t)private_epoll_create
                                               : 0;
}

static uintptr_t dynamic_value(const struct link_map *library, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static void redirect(const struct link_map *library, Elf64_Sxword table_tag, Elf64_Sxword bytes_tag)
{
    const Elf64_Rela *table = (const Elf64_Rela *)dynamic_value(library, table_tag);
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_value(library, DT_STRTAB);
    const size_t count = dynamic_value(library, bytes_tag) / sizeof *table;

    for (size_t i = 0; table && symbols && names && i < count; i++) {
        const uintptr_t replacement = replacement_for(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name);
        if (replacement)
            *(volatile uintptr_t *)(library->l_addr + table[i].r_offset) = replacement;
    }
}

/* The loader has made the whole pages of PT_GNU_RELRO read-only. */
static int visit(struct dl_phdr_info *object, size_t size, void *argument)
{
    const struct link_map *library = argument;
    const uintptr_t page_mask = ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    uintptr_t start = 0, end = 0;

    (void)size;
    if (object->dlpi_addr != library->l_addr)
        return 0;
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_GNU_RELRO) {
            start = (library->l_addr + part->p_vaddr) & page_mask;
            end = (library->l_addr + part->p_vaddr + part->p_memsz) & page_mask;
        }
    }
    if (mprotect((void *)start, end - start, PROT_READ | PROT_WRITE) != 0)
        return -1;
    redirect(library, DT_JMPREL, DT_PLTRELSZ);
    redirect(library, DT_RELA, DT_RELASZ);
    mprotect((void *)start, end - start, PROT_READ);
    return 1;
}

void ofi_close_descriptors_on_exec(void *library)
{
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) != 0 || dl_iterate_phdr(visit, map) != 1)
        kit_log(HCOMM_NIC_LOG_WARNING, "programs that this one starts will inherit libfabric's sockets");
}
