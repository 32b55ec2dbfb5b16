/* The part of the rig that only the mock can serve. */
#include "verbs_rig.h"

void open_pair(const char *fabric, enum ibv_qp_type type)
{
    close_pair(NULL);
    use_fabric(fabric);
    open_end(&a, 0, type);
    open_end(&b, 1, type);
    fill(a.memory, BYTES, 1);
}

void start(const char *fabric)
{
    open_pair(fabric, IBV_QPT_RC);
    connect_pair();
}

int close_pair(void **state)
{
    (void)state;
    close_end(&a);
    close_end(&b);
    assert_int_equal(hcomm_mock_live_objects(), 0);
    return 0;
}
