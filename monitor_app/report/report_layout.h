/* Where each switch, device and link stands in the picture of the topology, for the page and topo.png alike.
 */
#ifndef REPORT_LAYOUT_H
#define REPORT_LAYOUT_H

#include "run_reader.h"

enum {
    REPORT_LAYOUT_WIDTH = 1200
};

/* In rising order of importance. page.js knows these numbers. */
enum report_mark {
    REPORT_HEALTHY,
    REPORT_CLEARED,
    REPORT_UNMEASURED,
    REPORT_FAULTY,
    REPORT_MARKS,
};

enum report_mark report_mark_of(const struct incident *incident);

struct report_box {
    double x;
    double y;
    double width;
    double height;
    enum report_mark mark;
    const char *name; /* of a switch: from LLDP, else its address. Untrusted */
    const char *address;
};

struct report_line {
    double x1;
    double y1;
    double x2;
    double y2;
    enum report_mark mark;
    uint32_t device;  /* of an access link, else TOPO_NONE */
    const char *from; /* of a fabric link: the hops at its ends */
    const char *to;
};

struct report_layout {
    double height;
    bool tree; /* devices hang below their ToR with labels; otherwise they are cells inside it */
    bool has_upper_switches;
    bool links_omitted;          /* healthy fabric links are too many to draw */
    struct report_box *switches; /* ToRs first, by domain */
    uint32_t switch_count;
    struct report_box *devices; /* of no width for a device without an address */
    struct report_line *lines;  /* the most important last */
    uint32_t line_count;
};

/* The layout borrows text from `topo` and `paths`. */
void report_layout_build(struct report_layout *layout, const struct topology *topo,
                         const struct path_set *paths, const struct incident_list *incidents);
void report_layout_free(struct report_layout *layout);

#endif
