/* Memory files have no name, so nothing is left behind however a process ends. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_socket.h"
#include "shm.h"

static int32_t map(int fd, size_t bytes, void **base)
{
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return KIT_ERROR(HCCL_E_MEMORY, "cannot map %zu bytes of shared memory: %s", bytes,
                         kit_strerror(errno));
    *base = mapped;
    return HCCL_SUCCESS;
}

int32_t shm_file_create(const char *name, size_t bytes, int *fd, void **base)
{
    const int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int32_t result = HCCL_SUCCESS;

    if (file < 0 || ftruncate(file, (off_t)bytes) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        result = KIT_ERROR(HCCL_E_MEMORY, "cannot make %zu bytes of shared memory: %s%s", bytes,
                           kit_strerror(errno), kit_socket_advice(errno));
    else
        result = map(file, bytes, base);
    if (result == HCCL_SUCCESS)
        *fd = file;
    else if (file >= 0)
        close(file);
    return result;
}

/* A file that could shrink would let its owner end us with SIGBUS. */
int32_t shm_file_map(int fd, size_t bytes, void **base)
{
    struct stat status;

    if (fd < 0)
        return KIT_ERROR(HCCL_E_UNAVAIL, "the peer's shared memory did not arrive%s",
                         kit_socket_advice(EMFILE));
    const int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(fd, &status) != 0 ||
        (uint64_t)status.st_size != bytes)
        return KIT_ERROR(HCCL_E_PARA, "the peer's shared memory is not a sealed file of %zu bytes", bytes);
    return map(fd, bytes, base);
}
