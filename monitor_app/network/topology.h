/*
 * The cluster: hosts, their devices, and the domains that devices form under their ToR switches.
 *
 * Everything is referred to by index. Host and device indices never change, and follow the order in which
 * they were added. Domain indices and link ids are made anew by topo_group().
 */
#ifndef MONITOR_TOPOLOGY_H
#define MONITOR_TOPOLOGY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mon_base.h"

#define TOPO_NONE UINT32_MAX

enum {
    TOPO_ADDRESS_SIZE = 64,
    TOPO_HOST_SIZE = 256,
    TOPO_ID_SIZE = 32,
    TOPO_LABEL_SIZE = 48,
    TOPO_TEXT_SIZE = 128,
    TOPO_MAX_DEVICES = 1 << 18,
};

struct topo_host {
    char address[TOPO_HOST_SIZE]; /* its key in the probe scope; made up when no file names it */
    uint32_t first_device;        /* a host's devices are consecutive */
    uint32_t device_count;
};

struct topo_device {
    uint32_t host;
    uint32_t domain;                  /* TOPO_NONE until it has an address */
    uint32_t link_id;                 /* TOPO_NONE without a ToR */
    uint32_t moved_revision;          /* of the topology in which it last came to another switch; else 0 */
    char id[TOPO_ID_SIZE];            /* as configured: "0" */
    char label[TOPO_LABEL_SIZE];      /* "dev0_2"; upstream's control_dev is label + 3 */
    char ip[TOPO_ADDRESS_SIZE];       /* "" until discovered */
    char tor[TOPO_ADDRESS_SIZE];      /* management address; "" when unknown */
    char switch_name[TOPO_TEXT_SIZE]; /* from LLDP: untrusted text, "" when unknown */
    char switch_port[TOPO_TEXT_SIZE];
    char chassis[TOPO_ADDRESS_SIZE]; /* likewise. It, and not the management address, says which switch */
};

struct topo_domain {
    char name[TOPO_LABEL_SIZE]; /* "TOPO[0,3]" */
    const char *tor; /* the lowest that its ports announce; "" for a device that is alone because its ToR is
                        unknown */
    const uint32_t *devices; /* in device order */
    uint32_t device_count;
};

/* Read the fields freely; change them only through the functions below. */
struct topology {
    struct topo_host *hosts;
    struct topo_device *devices;
    struct topo_domain *domains;
    uint32_t host_count;
    uint32_t device_count; /* configured */
    uint32_t domain_count;
    uint32_t discovered_count; /* devices with an address */
    uint32_t link_count;
    uint32_t revision; /* grows with each topo_group() */
    bool complete;     /* every device has an address, and no file said "incomplete" */
    bool hosts_known;  /* false when the hosts were inferred from the order of device ids */
    struct topo_private *private_state;
};

struct topology *topo_create(void);
void topo_destroy(struct topology *topo);

/* Add hosts sorted bytewise by address, each followed by its devices in configuration order. */
uint32_t topo_add_host(struct topology *topo, const char *address);
uint32_t topo_add_device(struct topology *topo, const char *id);

/* Whether @text may stand in the output files as an address: 1 to 63 of letters, digits and ".:_-%/". */
bool topo_address_is_valid(const char *text);
bool topo_check_address(const char *text, struct mon_error *err);

/* Fails for an address that is not valid, or that another device has. */
bool topo_set_address(struct topology *topo, uint32_t device, const char *ip, struct mon_error *err);

/* NULL or "" is unknown, and so is a @tor that is not a valid address. Long names are cut. */
void topo_set_neighbour(struct topology *topo, uint32_t device, const char *tor, const char *switch_name,
                        const char *switch_port);

void topo_set_chassis(struct topology *topo, uint32_t device, const char *chassis);
/* All that @other knows of its neighbour. */
void topo_copy_neighbour(struct topology *topo, uint32_t device, const struct topo_device *other);

bool topo_same_neighbour(const struct topo_device *a, const struct topo_device *b);

/* Forms the domains and link ids. Call it after the last change, and again when a device is adopted. */
void topo_group(struct topology *topo);

/* Each gives TOPO_NONE when there is no match. */
uint32_t topo_find_device(const struct topology *topo, const char *ip);
uint32_t topo_find_host(const struct topology *topo, const char *address);
uint32_t topo_find_host_device(const struct topology *topo, uint32_t host, const char *id);

#endif
