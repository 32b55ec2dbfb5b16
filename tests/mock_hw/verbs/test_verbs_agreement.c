/*
 * The same scenes on the mock and on the kernel's Soft-RoCE, each held to soft-roce.tsv.
 * With no argument, prints that transcript anew: see tests/system/soft_roce/jobs/agreement.sh.
 */
#include "scenes.h"

const char *type_name(enum ibv_qp_type type)
{
    return type == IBV_QPT_RC ? "RC" : type == IBV_QPT_UC ? "UC" : "UD";
}

void renew(enum ibv_qp_type type)
{
    struct end *const ends[] = {&a, &b};
    struct ibv_wc wc;

    for (size_t i = 0; i < COUNT(ends); i++) {
        assert_int_equal(ibv_destroy_qp(ends[i]->qp), 0);
        while (ibv_poll_cq(ends[i]->cq, 1, &wc) > 0)
            continue;
        ends[i]->qp = new_qp(ends[i], type);
        default_attributes(ends[i]);
        ends[i]->attr.timeout = SECOND;
    }
    a.attr.dest_qp_num = b.qp->qp_num;
    memset(a.memory, 1, BYTES);
    memset(b.memory, 0, BYTES);
}

void connected(void)
{
    renew(IBV_QPT_RC);
    connect_pair();
}

int open_both(void **state)
{
    (void)state;
    open_end(&a, 0, IBV_QPT_RC);
    open_end(&b, 0, IBV_QPT_RC);
    return 0;
}

int close_both(void **state)
{
    (void)state;
    close_end(&a);
    close_end(&b);
    return 0;
}

int main(int argc, char **argv)
{
    transcript_open(argc > 1 ? argv[1] : NULL);
    const int failures =
        play_setup_scenes() + play_transfer_scenes() + play_feature_scenes() + play_connection_scenes();
    return failures + transcript_close() != 0;
}
