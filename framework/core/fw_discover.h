/* The search for plugin files, with all that it passed over and why. */
#ifndef FW_DISCOVER_H
#define FW_DISCOVER_H

#include <sys/types.h>

#include "fw_validate.h"

/* In load order. The last plugin to claim a protocol serves it. */
enum fw_origin {
    FW_ORIGIN_OWN_FOLDER,
    FW_ORIGIN_ASCEND_HOME,
    FW_ORIGIN_NAMED, /* in HCOMM_NIC_PLUGIN_SO, or to HcommNicLoadOnly */
};

enum fw_finding_kind {
    FW_FOLDER,
    FW_IGNORED_VARIABLE,
    FW_NEAR_MISS,
    FW_CANDIDATE,
    FW_OTHER_NAME, /* of a candidate */
};

struct fw_finding {
    struct fw_finding *next;
    enum fw_finding_kind kind;
    enum fw_origin origin;
    dev_t device; /* these two are 0 unless it is a file that exists */
    ino_t inode;
    char *name;
    struct fw_reason reason; /* empty for a folder that was read, and for a candidate that is not refused */
};

enum fw_variable {
    FW_ASCEND_HOME,
    FW_PLUGIN_SO,
    FW_VARIABLE_COUNT
};

extern const char *const fw_variables[FW_VARIABLE_COUNT];

/* Of its present value, to tell that it has changed. */
uint64_t fw_variable_hash(enum fw_variable which);

struct fw_search {
    struct fw_finding *first, *last; /* candidates are in load order; never freed */
    uint64_t variable_hashes[FW_VARIABLE_COUNT];
    bool out_of_memory;
};

/* Runs no file's code. `only_path`, unless NULL, takes the place of the search. Not reentrant. */
struct fw_search fw_discover(const char *only_path);

bool fw_is_elf_file(const char *path);
bool fw_is_same_file(const struct fw_finding *a, const struct fw_finding *b);

/* The length of "libacme.so" if the name is that or, as "libacme.so.1.2", a version of it. Otherwise 0. */
size_t fw_unversioned_length(const char *file_name);

#endif
