/* The text of HCOMM_NIC_UB_RENDEZVOUS. */
#include <stdlib.h>

#include "ub.h"

static char text[4096];

const HcommNicOptionInfo ub_options[UB_OPTION_COUNT] = {
    [UB_OPTION_RENDEZVOUS] = KIT_OPTION_TEXT("HCOMM_NIC_FUZZ_RENDEZVOUS", text, ""),
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const CommAddr eid = {.type = COMM_ADDR_TYPE_EID, .eid = {[15] = 9}};
    struct kit_address address;

    if (size == 0 || size >= sizeof text)
        return 0;
    memcpy(text, data, size);
    text[size] = '\0';
    const int32_t result = ub_rendezvous_address(&eid, &address);
    if (result != HCCL_SUCCESS && result != HCCL_E_PARA)
        abort();
    return 0;
}
