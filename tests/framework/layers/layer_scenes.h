/* Small applications on the echo plugin. Each runs in a process of its own, which exits 3 on a surprise. */
#ifndef LAYER_SCENES_H
#define LAYER_SCENES_H

#include <hcomm_nic_plugin.h>

#define ECHO_PROTOCOL ((CommProtocol)1999)
#define LOCAL ((char *)0x100000000000)
#define REMOTE ((char *)0x200000000000)
#define REGION_BYTES (UINT64_C(1) << 40)

enum {
    TIMEOUT_KILLS = 666,
    TIMEOUT_FAILS,
    TIMEOUT_BLOCKS, /* between writing a byte to GATE_FD and reading one */
    GATE_FD = 200,
    NOTIFIES = 4,
    THREADS = 4,
    CALLS_PER_THREAD = 100,
    EXIT_NO_ENDPOINT = 4,
};

/* Calls all 32 slots correctly. */
void scene_every_slot(void);
/* Prints "mistake NAME" on stderr before each, and its result after. */
void scene_mistakes(void);
void scene_sparse_plugin(void);
void scene_many_mistakes(void);
/* Prints an 'x' for each of 40 writes that fails, and a '.' for each that does not. */
void scene_writes(void);
void scene_threads(void);
void scene_killed(void);
void scene_forks(void);
void scene_floods(void);
void scene_destroy_during_call(void);

#endif
