/* What the pictures share of cairo. */
#ifndef REPORT_DRAW_H
#define REPORT_DRAW_H

#include <cairo.h>

#include "mon_base.h"

enum {
    REPORT_INK = 0x1f2933,
    REPORT_FAINT_INK = 0x616e7c,
    REPORT_RULE = 0xdde2e8,
};

/* A white picture, measured in the units of the layout. One too tall for cairo is scaled down. */
cairo_t *report_draw_begin(double width, double height);

/* Writes `folder`/`name`, making the folder, and frees `cr`. */
bool report_draw_end(cairo_t *cr, const char *folder, const char *name, struct mon_error *err);

void report_draw_colour(cairo_t *cr, uint32_t rgb);
void report_draw_line(cairo_t *cr, double x1, double y1, double x2, double y2, double width, uint32_t rgb);
void report_draw_box(cairo_t *cr, double x, double y, double width, double height, uint32_t rgb);

struct report_text {
    double size;
    double align;     /* 0 starts at x, 0.5 is centred on it, 1 ends at it */
    double max_width; /* longer text is shrunk a little, then cut; 0 is no limit */
    uint32_t rgb;
    bool upward;
};

/* Any bytes may be drawn. `y` is the middle of the line. */
void report_draw_text(cairo_t *cr, double x, double y, struct report_text style, const char *format, ...)
    MON_PRINTF(5);

#endif
