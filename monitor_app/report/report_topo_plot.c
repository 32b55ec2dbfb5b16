/* topo.png */
#include "report_draw.h"
#include "report_output.h"

enum {
    HEAD_HEIGHT = 60,
    MARGIN = 12,
    LEAST_LABELLED_WIDTH = 30,
    SWITCH_FILL = 0xe4eaf1,
    HEALTHY_LINE = 0xb4bfcc,
};

static const uint32_t mark_colours[REPORT_MARKS] = {0x7fb3a3, 0xe9a23b, 0x6b7280, 0xd7191c};

static void draw_head(cairo_t *cr, const struct topology *topo, const struct report_layout *layout)
{
    static const char *const meanings[REPORT_MARKS] = {"no incident", "cleared", "unmeasured", "faulty"};
    report_draw_text(cr, MARGIN, 20, (struct report_text){.size = 16, .rgb = REPORT_INK},
                     "Topology: %u of %u devices discovered, in %u ToR domain%s", topo->discovered_count,
                     topo->device_count, topo->domain_count, topo->domain_count == 1 ? "" : "s");
    report_draw_text(
        cr, MARGIN, 42, (struct report_text){.size = 11, .rgb = REPORT_FAINT_INK}, "%s%s%s",
        layout->tree ? "" : "Each cell is a device's link to its ToR. ",
        layout->has_upper_switches ? "Upper switches are named by one of their traced addresses. " : "",
        layout->links_omitted ? "Healthy fabric links are not drawn." : "");
    for (uint32_t mark = 0; mark < REPORT_MARKS; mark++) {
        double x = REPORT_LAYOUT_WIDTH - 100.0 * (REPORT_MARKS - mark);
        report_draw_box(cr, x, 14, 12, 12, mark_colours[mark]);
        report_draw_text(cr, x + 17, 20, (struct report_text){.size = 11, .rgb = REPORT_INK}, "%s",
                         meanings[mark]);
    }
}

static void draw_lines(cairo_t *cr, const struct report_layout *layout, bool marked)
{
    for (uint32_t i = 0; i < layout->line_count; i++) {
        const struct report_line *line = &layout->lines[i];
        if ((line->mark != REPORT_HEALTHY) == marked)
            report_draw_line(cr, line->x1, line->y1, line->x2, line->y2, marked ? 3 : 1,
                             marked ? mark_colours[line->mark] : HEALTHY_LINE);
    }
}

static void draw_switches(cairo_t *cr, const struct topology *topo, const struct report_layout *layout)
{
    for (uint32_t i = 0; i < layout->switch_count; i++) {
        const struct report_box *box = &layout->switches[i];
        bool tile = i < topo->domain_count && !layout->tree;
        if (box->mark != REPORT_HEALTHY)
            report_draw_box(cr, box->x - 2, box->y - 2, box->width + 4, box->height + 4,
                            mark_colours[box->mark]);
        report_draw_box(cr, box->x, box->y, box->width, box->height, SWITCH_FILL);
        if (box->width >= LEAST_LABELLED_WIDTH)
            report_draw_text(cr, box->x + box->width / 2, box->y + (tile ? 8 : box->height / 2),
                             (struct report_text){tile ? 10 : 12, 0.5, box->width - 4, REPORT_INK, false},
                             "%s", box->name);
    }
}

static void draw_devices(cairo_t *cr, const struct topology *topo, const struct report_layout *layout)
{
    for (uint32_t i = 0; i < topo->device_count; i++) {
        const struct report_box *box = &layout->devices[i];
        if (box->width == 0)
            continue;
        double x = box->x + box->width / 2;
        report_draw_box(cr, box->x, box->y, box->width, box->height, mark_colours[box->mark]);
        if (layout->tree)
            report_draw_text(
                cr, x, box->y + box->height + 4,
                (struct report_text){10, 1, 82,
                                     box->mark == REPORT_FAULTY ? mark_colours[box->mark] : REPORT_INK, true},
                "%s", topo->devices[i].ip);
    }
    /* A ring makes one cell easy to find among thousands. */
    report_draw_colour(cr, mark_colours[REPORT_FAULTY]);
    cairo_set_line_width(cr, 2);
    for (uint32_t i = 0; !layout->tree && i < topo->device_count; i++) {
        const struct report_box *box = &layout->devices[i];
        if (box->mark == REPORT_FAULTY && box->width != 0) {
            cairo_rectangle(cr, box->x - 3, box->y - 3, box->width + 6, box->height + 6);
            cairo_stroke(cr);
        }
    }
}

bool report_write_topo_plot(const struct topology *topo, const struct report_layout *layout,
                            const char *folder, struct mon_error *err)
{
    cairo_t *cr = report_draw_begin(REPORT_LAYOUT_WIDTH, HEAD_HEIGHT + layout->height);
    draw_head(cr, topo, layout);
    cairo_translate(cr, 0, HEAD_HEIGHT);
    draw_lines(cr, layout, false);
    draw_switches(cr, topo, layout);
    draw_devices(cr, topo, layout);
    draw_lines(cr, layout, true);
    return report_draw_end(cr, folder, "topo.png", err);
}
