/* Any file is refused with a reason, or holds every byte that the loader would map from it. */
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fw_plugin.h"
#include "test.h"

extern const ElfW(Ehdr) __ehdr_start;

static void require(bool condition)
{
    if (!condition)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int fd = memfd_create("plugin", MFD_CLOEXEC);
    struct fw_reason reason = {0};
    ElfW(Ehdr) header = {0};

    require(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    memcpy(&header, data, size < sizeof header ? size : sizeof header);
    /* The seeds are for x86-64, which stands for this host. */
    if (header.e_machine == EM_X86_64)
        require(pwrite(fd, &__ehdr_start.e_machine, sizeof header.e_machine,
                       offsetof(ElfW(Ehdr), e_machine)) > 0);
    const bool accepted = fw_plugin_check_elf(fd, "plugin.so", &reason);
    close(fd);
    require(accepted == (reason.text[0] == '\0'));
    for (size_t i = 0; accepted && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        require(header.e_phoff <= size && (i + 1) * sizeof segment <= size - header.e_phoff);
        memcpy(&segment, data + header.e_phoff + i * sizeof segment, sizeof segment);
        require(segment.p_type != PT_LOAD ||
                (segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset));
    }
    return 0;
}
