#include "report_draw.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "mon_file.h"
#include "mon_text.h"

#define PIXELS_PER_UNIT 1.5
#define MAX_PIXELS 16000
#define LEAST_SHRINK 0.75
#define ELLIPSIS "\xe2\x80\xa6"

enum {
    TEXT_SIZE = 256,
    FIRST_BYTE_OF_NONCHARACTERS = 0xef,
};

#ifdef __SANITIZE_ADDRESS__
/* fontconfig never frees what it reads of its settings. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libfontconfig.so";
}
#endif

cairo_t *report_draw_begin(double width, double height)
{
    double scale = fmin(PIXELS_PER_UNIT, MAX_PIXELS / height);
    cairo_surface_t *surface =
        cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)ceil(width * scale), (int)ceil(height * scale));
    cairo_t *cr = cairo_create(surface);
    cairo_surface_destroy(surface);
    cairo_set_source_rgb(cr, 1, 1, 1);
    cairo_paint(cr);
    cairo_scale(cr, scale, scale);
    cairo_select_font_face(cr, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
    cairo_font_options_t *options = cairo_font_options_create();
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo_set_font_options(cr, options);
    cairo_font_options_destroy(options);
    cairo_set_line_join(cr, CAIRO_LINE_JOIN_ROUND);
    return cr;
}

static cairo_status_t collect(void *stream, const unsigned char *bytes, unsigned size)
{
    return fwrite(bytes, 1, size, stream) == size ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_NO_MEMORY;
}

bool report_draw_end(cairo_t *cr, const char *folder, const char *name, struct mon_error *err)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = mon_open_text(&bytes, &size);
    cairo_status_t status = cairo_status(cr);
    if (status == CAIRO_STATUS_SUCCESS)
        status = cairo_surface_write_to_png_stream(cairo_get_target(cr), collect, stream);
    mon_close_text(stream);
    cairo_destroy(cr);
    char *path = mon_format("%s/%s", folder, name);
    bool ok = status == CAIRO_STATUS_SUCCESS
                  ? mon_make_directories(folder, 0755, err) && mon_write_file(path, bytes, size, 0644, err)
                  : mon_fail(err, "cannot draw %s: %s", path, cairo_status_to_string(status));
    free(path);
    free(bytes);
    return ok;
}

void report_draw_colour(cairo_t *cr, uint32_t rgb)
{
    cairo_set_source_rgb(cr, (rgb >> 16) / 255.0, (rgb >> 8 & 0xff) / 255.0, (rgb & 0xff) / 255.0);
}

void report_draw_line(cairo_t *cr, double x1, double y1, double x2, double y2, double width, uint32_t rgb)
{
    report_draw_colour(cr, rgb);
    cairo_set_line_width(cr, width);
    cairo_move_to(cr, x1, y1);
    cairo_line_to(cr, x2, y2);
    cairo_stroke(cr);
}

void report_draw_box(cairo_t *cr, double x, double y, double width, double height, uint32_t rgb)
{
    report_draw_colour(cr, rgb);
    cairo_rectangle(cr, x, y, width, height);
    cairo_fill(cr);
}

/* Text that cairo takes for bad UTF-8, such as U+FFFF, would void the whole picture. */
static void make_drawable(cairo_t *cr, char *text)
{
    kit_make_printable(text);
    cairo_t *trial = cairo_create(cairo_get_target(cr));
    cairo_text_extents_t extents;
    cairo_text_extents(trial, text, &extents);
    for (char *at = text; cairo_status(trial) != CAIRO_STATUS_SUCCESS && *at != '\0'; at++) {
        if ((unsigned char)*at >= FIRST_BYTE_OF_NONCHARACTERS)
            *at = '?';
    }
    kit_make_printable(text);
    cairo_destroy(trial);
}

static double width_of(cairo_t *cr, const char *text)
{
    cairo_text_extents_t extents;
    cairo_text_extents(cr, text, &extents);
    return extents.x_advance;
}

static void fit(cairo_t *cr, char *text, struct report_text *style)
{
    double width = width_of(cr, text);
    if (style->max_width == 0 || width <= style->max_width)
        return;
    style->size *= fmax(LEAST_SHRINK, floor(style->max_width / width * 20) / 20);
    cairo_set_font_size(cr, style->size);
    for (size_t length = strlen(text); length > 0 && width_of(cr, text) > style->max_width;) {
        do {
            length--;
        } while (length > 0 && ((unsigned char)text[length] & 0xc0) == 0x80);
        memcpy(text + length, ELLIPSIS, sizeof(ELLIPSIS));
    }
}

void report_draw_text(cairo_t *cr, double x, double y, struct report_text style, const char *format, ...)
{
    char text[TEXT_SIZE + sizeof(ELLIPSIS)];
    va_list args;
    va_start(args, format);
    vsnprintf(text, TEXT_SIZE, format, args);
    va_end(args);
    make_drawable(cr, text);
    cairo_save(cr);
    cairo_set_font_size(cr, style.size);
    fit(cr, text, &style);
    double width = width_of(cr, text);
    cairo_translate(cr, x, y);
    if (style.upward)
        cairo_rotate(cr, -M_PI / 2);
    report_draw_colour(cr, style.rgb);
    cairo_move_to(cr, -width * style.align, style.size * 0.36);
    cairo_show_text(cr, text);
    cairo_restore(cr);
    cairo_new_path(cr);
}
