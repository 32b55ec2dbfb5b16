/* SPDX-License-Identifier: Apache-2.0 */
/* What the mock lacks. Programs that link it load, and get a refusal. */
#include "cm_mock.h"

#include <rdma/rsocket.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-declaration-parameter-name)

#define ABSENT(feature, result, name, ...)                      \
    result name(__VA_ARGS__)                                    \
    {                                                           \
        return cm_result(hcomm_mock_cm_absent(#name, feature)); \
    }

ABSENT("multicast", int, rdma_join_multicast, struct rdma_cm_id *id, struct sockaddr *addr, void *context)
ABSENT("multicast", int, rdma_join_multicast_ex, struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr,
       void *context)
ABSENT("multicast", int, rdma_leave_multicast, struct rdma_cm_id *id, struct sockaddr *addr)
ABSENT("ECE", int, rdma_set_local_ece, struct rdma_cm_id *id, struct ibv_ece *ece)
ABSENT("ECE", int, rdma_get_remote_ece, struct rdma_cm_id *id, struct ibv_ece *ece)
ABSENT("ECE", int, rdma_reject_ece, struct rdma_cm_id *id, const void *data, uint8_t bytes)

#define RSOCKET(...) ABSENT("rsockets", __VA_ARGS__)
RSOCKET(int, rsocket, int domain, int type, int protocol)
RSOCKET(int, rbind, int fd, const struct sockaddr *address, socklen_t size)
RSOCKET(int, rlisten, int fd, int backlog)
RSOCKET(int, raccept, int fd, struct sockaddr *address, socklen_t *size)
RSOCKET(int, rconnect, int fd, const struct sockaddr *address, socklen_t size)
RSOCKET(int, rshutdown, int fd, int how)
RSOCKET(int, rclose, int fd)
RSOCKET(ssize_t, rrecv, int fd, void *data, size_t bytes, int flags)
RSOCKET(ssize_t, rrecvfrom, int fd, void *data, size_t bytes, int flags, struct sockaddr *address,
        socklen_t *size)
RSOCKET(ssize_t, rrecvmsg, int fd, struct msghdr *message, int flags)
RSOCKET(ssize_t, rsend, int fd, const void *data, size_t bytes, int flags)
RSOCKET(ssize_t, rsendto, int fd, const void *data, size_t bytes, int flags, const struct sockaddr *address,
        socklen_t size)
RSOCKET(ssize_t, rsendmsg, int fd, const struct msghdr *message, int flags)
RSOCKET(ssize_t, rread, int fd, void *data, size_t bytes)
RSOCKET(ssize_t, rreadv, int fd, const struct iovec *parts, int count)
RSOCKET(ssize_t, rwrite, int fd, const void *data, size_t bytes)
RSOCKET(ssize_t, rwritev, int fd, const struct iovec *parts, int count)
RSOCKET(int, rgetpeername, int fd, struct sockaddr *address, socklen_t *size)
RSOCKET(int, rgetsockname, int fd, struct sockaddr *address, socklen_t *size)
RSOCKET(int, rsetsockopt, int fd, int level, int name, const void *value, socklen_t size)
RSOCKET(int, rgetsockopt, int fd, int level, int name, void *value, socklen_t *size)
RSOCKET(int, rfcntl, int fd, int command, ...)
RSOCKET(off_t, riomap, int fd, void *data, size_t bytes, int protection, int flags, off_t offset)
RSOCKET(int, riounmap, int fd, void *data, size_t bytes)

size_t riowrite(int fd, const void *data, size_t bytes, off_t offset, int flags)
{
    return (size_t)cm_result(hcomm_mock_cm_absent(__func__, "rsockets"));
}

/* These two also take ordinary descriptors, which all are. */
int rpoll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    return poll(fds, nfds, timeout);
}

int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
    return select(nfds, readfds, writefds, exceptfds, timeout);
}
// NOLINTEND(misc-unused-parameters,readability-inconsistent-declaration-parameter-name)
