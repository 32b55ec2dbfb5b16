/* The text of the rows of each file in a run directory. Internal. */
#ifndef MONITOR_RUN_ROWS_H
#define MONITOR_RUN_ROWS_H

#include "analysis.h"
#include "lookup.h"
#include "text_buffer.h"

/* "HOST_devID" */
void rows_port(struct text_buffer *text, const struct topology *topo, uint32_t device, char end);
void rows_samples(struct text_buffer *text, const struct topology *topo, const struct turn *input);
void rows_path(struct text_buffer *text, const struct topology *topo, uint64_t turn,
               const struct path_set *paths, const struct path *path);
void rows_congestion(struct text_buffer *text, const struct topology *topo, const struct turn *input);

/* @counter_errors is by device. */
void rows_blank_coverage(struct text_buffer *text, const struct topology *topo, uint64_t turn);
void rows_coverage(struct text_buffer *text, const struct topology *topo, const struct assessment *result,
                   const bool *counter_errors);

/* @columns lists devices. Without @links, a row is all unknown. */
void rows_link_header(struct text_buffer *text, const struct topology *topo,
                      const struct index_list *columns);
void rows_links(struct text_buffer *latency, struct text_buffer *pass_rate, const struct link_result *links,
                const struct index_list *columns);
void rows_alarms(struct text_buffer *warnings, struct text_buffer *candidates, const struct topology *topo,
                 const struct assessment *result);
void rows_l2(struct text_buffer *latency, struct text_buffer *pass_rate, const struct topology *topo,
             const struct assessment *result);

/* @texts is by enum counter_kind. */
void rows_counters(struct text_buffer *const *texts, const struct topology *topo,
                   const struct counter_reading *reading);

/* The line of alerts.jsonl for the incident's latest event. */
void rows_alert(struct text_buffer *text, const struct incident *incident);

#endif
