/* SPDX-License-Identifier: Apache-2.0 */
#include "moment.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"
#define EXAMPLE "a time such as \"2026-01-02T03:04:00Z\""

/* Up to here a number can be the time of a recording that counts from its own start. */
#define LAST_RELATIVE_S 1e4
#define YEAR_2001_S 1e9
#define YEAR_2100_S 4102444800.0
#define YEAR_5138_S 1e11

enum {
    DAY_S = 86400,
    YEAR_S = 366 * DAY_S,
    LARGEST_OFFSET_S = 14 * 3600,
};

/* The fields as if they were UTC. False for a day that the month does not have. */
static bool count_seconds(struct tm fields, time_t *seconds)
{
    struct tm midnight = {.tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday};
    timegm(&midnight);
    bool real = midnight.tm_mday == fields.tm_mday;
    *seconds = timegm(&fields);
    return real;
}

static time_t local_offset_s(time_t when)
{
    struct tm local;
    return localtime_r(&when, &local) != NULL ? local.tm_gmtoff : 0;
}

/* mktime() would pick one reading of an hour that comes twice, and move one that never comes. */
static bool find_local_offset(const char *text, time_t clock_s, time_t *offset_s, struct mon_error *err)
{
    tzset();
    time_t before_s = local_offset_s(clock_s - DAY_S);
    time_t after_s = local_offset_s(clock_s + DAY_S);
    bool before_fits = local_offset_s(clock_s - before_s) == before_s;
    bool after_fits = local_offset_s(clock_s - after_s) == after_s;
    *offset_s = before_fits ? before_s : after_s;
    return before_s == after_s || before_fits != after_fits ||
           mon_fail(err, "\"%.40s\" %s in local time, as the clocks change; add its offset, such as +01:00",
                    text, before_fits ? "comes twice" : "never comes");
}

static bool read_zone(const char *zone, time_t *offset_s)
{
    struct tm fields = {0};
    *offset_s = 0;
    if (strcasecmp(zone, "Z") == 0 || strcasecmp(zone, "UTC") == 0 || strcasecmp(zone, "GMT") == 0)
        return true;
    const char *rest = strptime(zone, "%z", &fields);
    *offset_s = fields.tm_gmtoff;
    return rest != NULL && *rest == '\0' && *offset_s >= -LARGEST_OFFSET_S && *offset_s <= LARGEST_OFFSET_S;
}

/* Returns what follows the time of day, or NULL. */
static const char *read_clock(const char *text, struct tm *fields, double *fraction_s)
{
    const char *rest = strptime(text, "%Y-%m-%d", fields);
    if (rest == NULL || *rest == '\0' || strchr(" Tt", *rest) == NULL)
        return NULL;
    rest = strptime(rest + 1, "%H:%M", fields);
    if (rest == NULL || *rest != ':')
        return rest;
    rest = strptime(rest + 1, "%S", fields);
    if (rest == NULL || (*rest != '.' && *rest != ',') || strspn(rest + 1, DIGITS) == 0)
        return rest;
    double place_s = 1;
    for (rest++; *rest >= '0' && *rest <= '9'; rest++) {
        place_s /= 10;
        *fraction_s += place_s * (*rest - '0');
    }
    return rest;
}

bool moment_from_date(const char *text, double *time_s, struct mon_error *err)
{
    struct tm fields = {0};
    double fraction_s = 0;
    time_t clock_s = 0;
    time_t offset_s = 0;
    text += strspn(text, " \t");
    const char *zone = strspn(text, DIGITS) == 4 ? read_clock(text, &fields, &fraction_s) : NULL;
    if (zone == NULL)
        return mon_fail(err,
                        "expected Unix seconds or " EXAMPLE ", with the year first and in four digits, and "
                        "the time of day; found \"%.40s\"",
                        text);
    if (!count_seconds(fields, &clock_s))
        return mon_fail(err, "\"%.40s\" is a day that its month does not have", text);
    zone += strspn(zone, " \t");
    if (*zone != '\0' && !read_zone(zone, &offset_s))
        return mon_fail(
            err, "expected Z, an offset such as +08:00, or nothing after the time; found \"%.40s\"", zone);
    if (*zone == '\0' && !find_local_offset(text, clock_s, &offset_s, err))
        return false;
    *time_s = (double)(clock_s - offset_s) + fraction_s;
    return true;
}

static bool is_finer_unit(double number)
{
    static const double per_second[] = {1e3, 1e6, 1e9};
    for (size_t i = 0; i < MON_COUNT(per_second); i++) {
        if (number / per_second[i] > YEAR_2001_S && number / per_second[i] < YEAR_2100_S)
            return true;
    }
    return false;
}

/* Whether the digits spell a date of this century and a time of day, as 2026122911 and 2612291147 do. */
static bool spells_date(double number)
{
    static const char *const leads[] = {"", "20"};
    for (size_t i = 0; i < MON_COUNT(leads); i++) {
        struct tm fields = {0};
        char digits[24];
        char again[sizeof(digits)];
        int length = snprintf(digits, sizeof(digits), "%s%.0f0000", leads[i], floor(number));
        /* strptime() takes one digit where two would be out of range, so the date is written out again. */
        if (length <= (int)strlen("YYYYmmddHHMMSS0000") && strncmp(digits, "20", 2) == 0 &&
            strptime(digits, "%Y%m%d%H%M%S", &fields) != NULL &&
            strncmp(digits, again, strftime(again, sizeof(again), "%Y%m%d%H%M%S", &fields)) == 0)
            return true;
    }
    return false;
}

bool moment_check_seconds(double time_s, bool may_be_never, struct mon_error *err)
{
    if (time_s >= LAST_RELATIVE_S && time_s < YEAR_2001_S)
        return mon_fail(err, "%.15g as Unix seconds is before 2002; write " EXAMPLE, time_s);
    if (is_finer_unit(time_s))
        return mon_fail(err, "%.0f looks like milliseconds or a finer unit; write Unix seconds, or " EXAMPLE,
                        time_s);
    /* Real Unix seconds can spell a date too, but not those of a year from now. */
    if (time_s > mon_unix_seconds() + YEAR_S && spells_date(time_s))
        return mon_fail(err, "%.0f looks like a date, not Unix seconds; write " EXAMPLE, time_s);
    return time_s < YEAR_5138_S || (may_be_never && isfinite(time_s)) ||
           mon_fail(err, "%.15g as Unix seconds is thousands of years away; write " EXAMPLE, time_s);
}
