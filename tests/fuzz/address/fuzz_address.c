/* The text of --addr. An address that is accepted is read back the same from its own spelling. */
#include <string.h>

#include "kit_base.h"
#include "test.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct kit_address first, second;
    CommAddr comm;

    if (kit_address_parse(text, &comm) && kit_address_from_comm(&comm, &first) &&
        (!kit_address_parse(kit_address_format(&first).text, &comm) ||
         !kit_address_from_comm(&comm, &second) || kit_address_compare(&first, &second) != 0))
        abort();
    free(text);
    return 0;
}
