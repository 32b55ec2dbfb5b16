/* SPDX-License-Identifier: Apache-2.0 */
/*
 * as_linux_4_19 COMMAND...: runs it, and all that it starts, with what came after Linux 4.19 refused as that
 * kernel refuses it. Most rows name 4.19's last number, so they also catch what we do not use yet.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

/* A comparison of 32 bits of a call. The low half of an argument is at its start, as we are little-endian. */
struct condition {
    uint32_t offset, value;
    uint16_t comparison; /* 0 ends a row */
    uint8_t negated;
};
#define ARGUMENT(n) (offsetof(struct seccomp_data, args) + (n) * sizeof(uint64_t))
#define NUMBER offsetof(struct seccomp_data, nr)
/* clang-format off */
#define IS(offset, value) {offset, value, BPF_JEQ, 0}
#define ABOVE(offset, value) {offset, value, BPF_JGT, 0}
#define BELOW(offset, value) {offset, value, BPF_JGE, 1}
#define HAS_BITS(offset, value) {offset, value, BPF_JSET, 0}
#define CALL(name) IS(NUMBER, SYS_##name)
#define OPTIONS(level, ...) \
    {ENOPROTOOPT, {CALL(setsockopt), IS(ARGUMENT(1), level), __VA_ARGS__}}, \
    {ENOPROTOOPT, {CALL(getsockopt), IS(ARGUMENT(1), level), __VA_ARGS__}}
/* clang-format on */

enum {
    MAX_CONDITIONS = 4,
    RSEQ_OF_X86_64 = 334, /* 4.19's last call; other architectures have none from there to 5.1's */
};

static const struct refusal {
    uint32_t error;
    struct condition when[MAX_CONDITIONS];
} refusals[] = {
    {ENOSYS, {ABOVE(NUMBER, RSEQ_OF_X86_64)}},
    {EINVAL, {CALL(madvise), ABOVE(ARGUMENT(2), 19)}},                /* MADV_KEEPONFORK */
    {EINVAL, {CALL(mremap), ABOVE(ARGUMENT(3), 3)}},                  /* MREMAP_FIXED */
    {EINVAL, {CALL(memfd_create), HAS_BITS(ARGUMENT(1), 0x3fffff8)}}, /* MFD_HUGETLB, and its sizes */
    {EINVAL, {CALL(fcntl), ABOVE(ARGUMENT(1), 1038)}},                /* F_SET_FILE_RW_HINT */
    {EINVAL, {CALL(fcntl), ABOVE(ARGUMENT(1), 1026), BELOW(ARGUMENT(1), 1029)}},   /* a gap, filled in 6.10 */
    {EINVAL, {CALL(fcntl), IS(ARGUMENT(1), F_ADD_SEALS), ABOVE(ARGUMENT(2), 15)}}, /* F_SEAL_WRITE */
    {EINVAL, {CALL(prctl), ABOVE(ARGUMENT(0), 53), BELOW(ARGUMENT(0), PR_SET_PTRACER)}},
    {EINVAL, {CALL(membarrier), ABOVE(ARGUMENT(0), 64)}}, /* REGISTER_PRIVATE_EXPEDITED_SYNC_CORE */
    {EINVAL, {CALL(getrandom), ABOVE(ARGUMENT(2), 3)}},   /* GRND_RANDOM */
    {EINVAL, {CALL(waitid), ABOVE(ARGUMENT(0), 2)}},      /* P_PGID */
    {ENOTTY, {CALL(ioctl), IS(ARGUMENT(1), 0xc0686611)}}, /* PROCMAP_QUERY */
    {ENOTTY, {CALL(ioctl), IS(ARGUMENT(1), 0xc0606610)}}, /* PAGEMAP_SCAN */
    OPTIONS(SOL_SOCKET, ABOVE(ARGUMENT(2), 61)),          /* SO_TXTIME */
    OPTIONS(IPPROTO_IP, ABOVE(ARGUMENT(2), IP_UNICAST_IF), BELOW(ARGUMENT(2), 64)), /* then the firewall's */
    OPTIONS(IPPROTO_IPV6, ABOVE(ARGUMENT(2), 28), BELOW(ARGUMENT(2), 32)),          /* a gap, filled since */
    OPTIONS(IPPROTO_TCP, ABOVE(ARGUMENT(2), 36)),                                   /* TCP_INQ */
    OPTIONS(IPPROTO_UDP, ABOVE(ARGUMENT(2), 103)),                                  /* UDP_SEGMENT */
    OPTIONS(SOL_PACKET, ABOVE(ARGUMENT(2), 22)),                                    /* PACKET_FANOUT_DATA */
    /* As for a process without CAP_NET_RAW. */
    {EPERM, {CALL(setsockopt), IS(ARGUMENT(1), SOL_SOCKET), IS(ARGUMENT(2), SO_BINDTODEVICE)}},
};
#define REFUSAL_COUNT (sizeof refusals / sizeof *refusals)

static struct sock_filter *compile(const struct refusal *refusal, struct sock_filter *at)
{
    int count = 0;
    while (count < MAX_CONDITIONS && refusal->when[count].comparison != 0)
        count++;
    for (int i = 0; i < count; i++) {
        const struct condition *condition = &refusal->when[i];
        const uint8_t to_next_row = (uint8_t)(2 * (count - i) - 1);
        *at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, condition->offset);
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_K | condition->comparison, condition->value,
                                             condition->negated ? to_next_row : 0,
                                             condition->negated ? 0 : to_next_row);
    }
    *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | refusal->error);
    return at;
}

/* A later kernel says ENOENT, nothing and EBADF to these three. */
static int is_in_force(void)
{
    enum {
        FACCESSAT2 = 439,
        POPULATE_READ = 22,
        BINDTOIFINDEX = 62,
    };
    return syscall(FACCESSAT2, AT_FDCWD, "", F_OK, 0) < 0 && errno == ENOSYS &&
           syscall(SYS_madvise, 0L, 0L, POPULATE_READ) < 0 && errno == EINVAL &&
           setsockopt(-1, SOL_SOCKET, BINDTOIFINDEX, NULL, 0) < 0 && errno == ENOPROTOOPT;
}

int main(int argc, char **argv)
{
    struct sock_filter code[REFUSAL_COUNT * (2 * MAX_CONDITIONS + 1) + 1], *end = code;
    for (size_t i = 0; i < REFUSAL_COUNT; i++)
        end = compile(&refusals[i], end);
    *end++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const struct sock_fprog filter = {.len = (unsigned short)(end - code), .filter = code};

    if (argc < 2) {
        fputs("Usage: as_linux_4_19 COMMAND...\n", stderr);
    } else if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
               prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) != 0 || !is_in_force()) {
        perror("as_linux_4_19: the filter is not in force");
    } else {
        execvp(argv[1], argv + 1);
        perror(argv[1]);
    }
    return 2;
}
