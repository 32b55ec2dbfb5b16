/* What other commands use of `hcomm-monitor report`. */
#ifndef REPORT_H
#define REPORT_H

#include "mon_base.h"

/* Draws the topology files of `topology_dir` into topo_plot/topo.png there. */
bool report_plot_topology(const char *topology_dir, const char *allpath_name, const char *l2_name,
                          struct mon_error *err);

#endif
