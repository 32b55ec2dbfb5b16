/* Serves one page at /metrics from a thread of its own, so that a scrape never holds up a turn. */
#ifndef WATCH_HTTP_H
#define WATCH_HTTP_H

#include "mon_base.h"

enum {
    WATCH_HTTP_MAX_HEADER_BYTES = 8192,
    WATCH_HTTP_MAX_CONNECTIONS = 32, /* past it, the oldest gives way */
    WATCH_HTTP_TIMEOUT_S = 30,
};

struct watch_http;

/* `address` is HOST:PORT, [IPV6]:PORT or :PORT for every IPv4 address. Both calls take `page` over. */
struct watch_http *watch_http_start(const char *address, uint32_t timeout_s, char *page,
                                    struct mon_error *err);
void watch_http_publish(struct watch_http *http, char *page);

/* Accepts NULL. */
void watch_http_stop(struct watch_http *http);

#endif
