/* SPDX-License-Identifier: Apache-2.0 */
/* Any text as a time. A date that is accepted lies within a day of the year that it names. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "moment.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = mon_format("%.*s", (int)size, size != 0 ? (const char *)bytes : "");
    struct mon_error err = {""};
    double time_s = 0;
    if (moment_from_date(text, &time_s, &err)) {
        struct tm year = {.tm_year = (int)strtol(text, NULL, 10) - 1900, .tm_mday = 1};
        double days = (time_s - (double)timegm(&year)) / 86400;
        if (!(days > -1 && days < 367))
            abort();
    } else if (err.text[0] == '\0') {
        abort();
    }
    moment_check_seconds(strtod(text, NULL), size % 2 == 0, &err);
    free(text);
    return 0;
}
