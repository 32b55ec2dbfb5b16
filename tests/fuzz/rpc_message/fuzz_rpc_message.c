/* Any bytes as a message of the control channel. What decodes must encode to the same bytes. */
#include <stdlib.h>
#include <string.h>

#include "rpc_message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rpc_message *message = rpc_decode(data, size);
    if (message == NULL)
        return 0;
    size_t again_size = 0;
    uint8_t *again = rpc_encode(message, &again_size);
    if (again == NULL || again_size != size || memcmp(again, data, size) != 0)
        abort();
    free(again);
    rpc_message_free(message);
    return 0;
}
