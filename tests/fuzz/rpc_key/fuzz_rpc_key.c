/* Any bytes as a key file. A key that is accepted is one that the file spells out. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mon_file.h"
#include "rpc_key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[64];
    char digits[2 * RPC_KEY_BYTES + 1];
    struct rpc_key key;
    struct mon_error err;
    int fd = memfd_create("key", 0);
    if (fd < 0 || fchmod(fd, 0600) != 0 || !mon_write_all(fd, data, size))
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (rpc_key_load(path, &key, &err)) {
        char *text = strndup((const char *)data, size);
        for (size_t i = 0; i < RPC_KEY_BYTES; i++)
            snprintf(digits + 2 * i, 3, "%02x", key.bytes[i]);
        if (!key.present || strcasestr(text, digits) == NULL)
            abort();
        free(text);
    }
    close(fd);
    return 0;
}
