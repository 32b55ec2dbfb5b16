/* Text from a plugin comes out printable and stays as it is then; a --set that is accepted is in bounds. */
#include <stdlib.h>
#include <string.h>

#include "cf_fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cf_text clean = cf_clean((const char *)data, size, false), error;
    struct cf_settings settings = {0};
    char *text = strndup((const char *)data, size);
    HcommChannelDesc channel;
    EndpointDesc endpoint;

    for (const char *at = clean.text; *at; at++) {
        if ((uint8_t)*at < ' ' || *at == 0x7f || (uint8_t)*at > 0xf4)
            abort();
    }
    if (!text || strcmp(cf_clean(clean.text, sizeof(clean.text), false).text, clean.text) != 0)
        abort();
    if (cf_settings_add(&settings, text, &error) && !cf_settings_are_valid(&settings))
        abort();
    /* The same bytes, as settings that came from a peer. */
    if (settings.count == 0 && size > 0)
        memcpy(&settings, data, size < sizeof(settings) ? size : sizeof(settings));
    if (cf_settings_are_valid(&settings)) {
        HcommChannelDescInit(&channel, 1);
        channel.remoteEndpoint.protocol = (CommProtocol)(size % 10);
        cf_settings_fill_channel(&settings, &channel);
        cf_settings_fill_endpoint(&settings, &endpoint);
    }
    free(text);
    return 0;
}
