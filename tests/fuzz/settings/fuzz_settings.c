/* An environment, a variable on each line. A setting means what it says, or is refused by name. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "layer.h"
#include "test.h"

enum {
    MAX_VARIABLES = 16
};

static const HcommNicOptionInfo options[] = {
    KIT_OPTION_INT("HCOMM_NIC_F_DEPTH", "8", 1, 64, ""),
    KIT_OPTION_INT("HCOMM_NIC_F_ANY", NULL, INT64_MIN, INT64_MAX, ""),
};
static char logged[64];

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void keep_line(HcommNicLogLevel level, const char *source, const char *message)
{
    (void)level, (void)source;
    snprintf(logged, sizeof logged, "%s", message);
}

/* Whether `text` is `value` in decimal, but for spaces around it, a plus and leading zeros. */
static bool spells(const char *text, int64_t value)
{
    char digits[24];
    const size_t length =
        (size_t)snprintf(digits, sizeof digits, "%" PRIu64, value < 0 ? -(uint64_t)value : (uint64_t)value);

    while (isspace((unsigned char)*text))
        text++;
    if (value != 0 && (*text == '-') != (value < 0))
        return false;
    text += *text == '-' || *text == '+';
    while (text[0] == '0' && isdigit((unsigned char)text[1]))
        text++;
    return strncmp(text, digits, length) == 0 && text[length + strspn(text + length, " \t\n\v\f\r")] == '\0';
}

static void read_integer(const HcommNicOptionInfo *option)
{
    int64_t value = 0;

    logged[0] = '\0';
    if (kit_option_int(option, &value) == HCCL_SUCCESS)
        require(value >= option->min && value <= option->max && spells(kit_option_text(option), value));
    else
        require(strstr(logged, option->name) != NULL);
}

static void read_layers(const char *list)
{
    uint32_t layers = 0;

    if (list == NULL || !layer_settings_parse(list, &layers))
        return;
    require(layers == ((strcasestr(list, "validate") != NULL ? LAYER_VALIDATE : 0U) |
                       (strcasestr(list, "trace") != NULL ? LAYER_TRACE : 0U) |
                       (strcasestr(list, "stats") != NULL ? LAYER_STATS : 0U) |
                       (strcasestr(list, "fault") != NULL ? LAYER_FAULT : 0U)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const HcommNicHost host = {.header = {1, HCOMM_NIC_HOST_MAGIC_WORD, sizeof host, 0},
                                      .log = keep_line};
    static char quiet[] = "HCOMM_NIC_LOG_LEVEL=off";
    char *text = calloc(size + 2, 1), *rest = text; /* getenv reads two bytes even of an empty entry */
    char *variables[MAX_VARIABLES + 1] = {quiet}, **real = environ;

    require(text != NULL);
    memcpy(text, data, size);
    kit_set_host(&host);
    for (size_t i = 1; i < MAX_VARIABLES; i++)
        variables[i] = strsep(&rest, "\n");
    environ = variables;
    kit_options_check("HCOMM_NIC_F_", options, 2);
    read_integer(&options[0]);
    read_integer(&options[1]);
    read_layers(getenv("HCOMM_NIC_LAYERS"));
    environ = real;
    free(text);
    return 0;
}
