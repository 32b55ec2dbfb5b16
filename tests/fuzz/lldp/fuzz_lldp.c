/* Any frame gives names that are terminated and free of control characters. */
#include <stdlib.h>
#include <string.h>

#include "diag_lldp.h"

static void check_name(const char *name)
{
    if (memchr(name, '\0', HCOMM_NIC_DIAG_TEXT_SIZE) == NULL)
        abort();
    for (; *name != '\0'; name++) {
        if ((unsigned char)*name < ' ' || *name == 0x7f)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    HcommNicDiagNeighbor neighbor;
    struct kit_address ip;
    uint16_t ttl_s;
    if (!diag_lldp_parse(bytes, length, &neighbor, &ttl_s))
        return 0;
    check_name(neighbor.chassis);
    check_name(neighbor.port);
    check_name(neighbor.name);
    if (neighbor.management.text[0] != '\0' && !kit_diag_read_address(&neighbor.management, &ip))
        abort();
    return 0;
}
