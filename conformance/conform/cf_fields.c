#include "cf_fields.h"

#include <string.h>

struct field {
    const char *name;
    size_t offset, bytes;
    uint32_t elements; /* above 0 for an array of bytes */
    uint32_t min, max;
    bool on_endpoint;
};

#define CHANNEL(member, least, most)                                                       \
    {                                                                                      \
        .name = #member, .offset = offsetof(HcommChannelDesc, member),                     \
        .bytes = sizeof(((HcommChannelDesc *)NULL)->member), .min = (least), .max = (most) \
    }

static const struct field fields[] = {
    CHANNEL(notifyNum, CF_MIN_NOTIFY_NUM, 65536),
    CHANNEL(port, 1, UINT16_MAX),
    CHANNEL(qos, 0, UINT32_MAX),
    CHANNEL(roceAttr.queueNum, 0, UINT32_MAX),
    CHANNEL(roceAttr.retryCnt, 0, UINT32_MAX),
    CHANNEL(roceAttr.retryInterval, 0, UINT32_MAX),
    CHANNEL(roceAttr.tc, 0, UINT8_MAX),
    CHANNEL(roceAttr.sl, 0, UINT8_MAX),
    CHANNEL(roceAttr.qpThreshold, 0, UINT32_MAX),
    CHANNEL(roceAttr.cqAttrFlags, 0, UINT32_MAX),
    CHANNEL(hccsAttr.qos, 0, UINT32_MAX),
    CHANNEL(ubAttr.sqDepth, 0, UINT32_MAX),
    CHANNEL(ubMemAttr.pathMode, 0, 2),
    {"raws", offsetof(HcommChannelDesc, raws), 1, HCOMM_CHANNEL_DESC_RAW_MAX_LEN, 0, UINT8_MAX, false},
    {"loc.host.id", offsetof(EndpointDesc, loc.host.id), 4, 0, 0, UINT32_MAX, true},
    {"endpoint.raws", offsetof(EndpointDesc, raws), 1, sizeof(((EndpointDesc *)NULL)->raws), 0, UINT8_MAX,
     true},
};

static struct cf_text field_names(void)
{
    struct cf_text names = {""};

    for (uint32_t i = 0; i < CF_COUNT(fields); i++)
        cf_append(&names, ", ", "%s%s", fields[i].name, fields[i].elements ? "[N]" : "");
    return names;
}

/* An attribute may go by its last name; "qos" alone is the descriptor's own, which comes first. */
static bool is_named(const struct field *field, const char *name)
{
    const char *last = strstr(field->name, "Attr.");

    return strcmp(field->name, name) == 0 || (last && strcmp(last + strlen("Attr."), name) == 0);
}

bool cf_settings_add(struct cf_settings *settings, const char *assignment, struct cf_text *error)
{
    struct cf_text name = cf_format("%s", assignment);
    char *value_text = strchr(name.text, '=');
    uint64_t index = 0, value;
    uint32_t found = 0;

    if (!value_text || strlen(assignment) >= sizeof(name.text)) {
        *error = cf_format("expected FIELD=VALUE, such as roceAttr.tc=132");
        return false;
    }
    *value_text++ = '\0';
    char *index_text = strchr(name.text, '[');
    if (index_text && value_text[-2] == ']') {
        *index_text++ = '\0';
        value_text[-2] = '\0';
    }
    while (found < CF_COUNT(fields) && !is_named(&fields[found], name.text))
        found++;
    const struct field *field = &fields[found];
    if (found == CF_COUNT(fields) || (index_text != NULL) != (field->elements > 0))
        *error = cf_format("no such field; there are %s", field_names().text);
    else if (index_text && !cf_parse_number(index_text, field->elements - 1, &index))
        *error = cf_format("the index must be from 0 to %u", field->elements - 1);
    else if (!cf_parse_number(value_text, field->max, &value) || value < field->min)
        *error = cf_format("the value must be a number from %u to %u", field->min, field->max);
    else if (settings->count == CF_MAX_SETTINGS)
        *error = cf_format("at most %d fields can be set", CF_MAX_SETTINGS);
    else {
        settings->items[settings->count++] = (struct cf_setting){found, (uint32_t)index, (uint32_t)value};
        return true;
    }
    return false;
}

bool cf_settings_are_valid(const struct cf_settings *settings)
{
    if (settings->count > CF_MAX_SETTINGS)
        return false;
    for (uint32_t i = 0; i < settings->count; i++) {
        const struct cf_setting *item = &settings->items[i];
        if (item->field >= CF_COUNT(fields))
            return false;
        const struct field *field = &fields[item->field];
        if ((item->index > 0 && item->index >= field->elements) || item->value < field->min ||
            item->value > field->max)
            return false;
    }
    return true;
}

uint32_t cf_settings_get(const struct cf_settings *settings, const char *name, uint32_t otherwise)
{
    for (uint32_t i = 0; i < settings->count; i++) {
        if (strcmp(fields[settings->items[i].field].name, name) == 0)
            otherwise = settings->items[i].value;
    }
    return otherwise;
}

static void fill(const struct cf_settings *settings, bool on_endpoint, void *desc)
{
    for (uint32_t i = 0; i < settings->count; i++) {
        const struct cf_setting *item = &settings->items[i];
        const struct field *field = &fields[item->field];
        uint8_t *at = (uint8_t *)desc + field->offset + item->index;
        uint16_t half = (uint16_t)item->value;

        if (field->on_endpoint != on_endpoint)
            continue;
        if (field->bytes == 1)
            *at = (uint8_t)item->value;
        else
            memcpy(at, field->bytes == sizeof(half) ? (const void *)&half : &item->value, field->bytes);
    }
}

void cf_settings_fill_endpoint(const struct cf_settings *settings, EndpointDesc *desc)
{
    fill(settings, true, desc);
}

void cf_settings_fill_channel(const struct cf_settings *settings, HcommChannelDesc *desc)
{
    enum {
        DEFAULT_DSCP = 33
    };
    uint32_t *depth = &desc->ubAttr.sqDepth;

    fill(settings, false, desc);
    switch (desc->remoteEndpoint.protocol) {
    case COMM_PROTOCOL_ROCE:
        if (desc->roceAttr.queueNum == UINT32_MAX)
            desc->roceAttr.queueNum = 1;
        if (desc->roceAttr.cqAttrFlags == UINT32_MAX)
            desc->roceAttr.cqAttrFlags = 0;
        if (desc->qos != UINT32_MAX) {
            desc->roceAttr.sl = (uint8_t)desc->qos;
            desc->roceAttr.tc = DEFAULT_DSCP * 4;
        }
        break;
    case COMM_PROTOCOL_UB_CTP:
    case COMM_PROTOCOL_UBC_TP:
    case COMM_PROTOCOL_UB_RTP:
        if (*depth > 1 && *depth <= INT32_MAX)
            *depth = 1U << (32 - __builtin_clz(*depth - 1));
        break;
    case COMM_PROTOCOL_UB_MEM:
        if (desc->ubMemAttr.pathMode == UINT8_MAX)
            desc->ubMemAttr.pathMode = 0;
        break;
    default:
        break;
    }
}
