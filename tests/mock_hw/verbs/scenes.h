/* What the scenes that the mock and the kernel both play have in common. */
#ifndef SCENES_H
#define SCENES_H

#include "transcript.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SCENES(name) cmocka_unit_test_setup_teardown(name, open_both, close_both)

/* Values of the timeout attribute. An emulated guest can stall, so a scene that succeeds has a long one. */
enum {
    AT_ONCE = 8,
    QUARTER_SECOND = 16,
    SECOND = 18,
};

const char *type_name(enum ibv_qp_type type);
/* New queue pairs, in RESET, on the devices that are open. */
void renew(enum ibv_qp_type type);
void connected(void);
int open_both(void **state);
int close_both(void **state);

int play_setup_scenes(void);
int play_transfer_scenes(void);
int play_feature_scenes(void);
int play_connection_scenes(void);

#endif
