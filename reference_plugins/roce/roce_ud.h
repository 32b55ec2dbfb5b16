/* One UD queue pair, which carries a port's probes and its answers, and the thread that reads it. */
#ifndef ROCE_UD_H
#define ROCE_UD_H

#include "kit_diag.h"
#include "roce.h"

/* Hooks of kit_diag_backend. */
int32_t roce_ud_open(struct kit_endpoint *base, uint32_t *queue);
void roce_ud_close(struct kit_endpoint *base);
int roce_ud_route(struct kit_endpoint *base, const struct kit_diag_way *way, void **found);
void roce_ud_unroute(struct kit_endpoint *base, void *route);
int roce_ud_send(struct kit_endpoint *base, const struct kit_diag_datagram *datagram);

#endif
