/* The report's files. Each function makes `folder` if need be. */
#ifndef REPORT_OUTPUT_H
#define REPORT_OUTPUT_H

#include "report_data.h"
#include "report_layout.h"

#define REPORT_PAGE_FILE "report.html"
#define REPORT_STATUS_FOLDER "status_plot"
#define REPORT_TOPO_FOLDER "topo_plot"

bool report_write_page(const struct report_data *data, const struct report_layout *layout, const char *folder,
                       struct mon_error *err);

/* The four charts and l2_latency_top10.txt. */
bool report_write_plots(const struct report_data *data, const char *folder, struct mon_error *err);

/* topo.png */
bool report_write_topo_plot(const struct topology *topo, const struct report_layout *layout,
                            const char *folder, struct mon_error *err);

#endif
