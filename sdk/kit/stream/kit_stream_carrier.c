/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a transport of a plugin's carrier. */
#include "kit_stream_engine.h"

static int32_t open_stream(struct kit_channel_state *channel, const HcommChannelDesc *desc)
{
    (void)desc;
    return kit_stream_init(kit_stream_of(&channel->face), channel->endpoint->runtime->plugin->stream);
}

/* The watch is level-triggered, so whatever is left brings the reactor back. */
static void serve_socket(struct kit_channel *face, uint32_t events)
{
    (void)events;
    kit_stream_serve(face);
}

struct kit_transport kit_carrier_transport(const struct kit_carrier *carrier)
{
    static const struct kit_engine engine = {
        .state_bytes = KIT_STREAM_STATE_BYTES, .open = open_stream, .close = kit_stream_fini};

    return (struct kit_transport){
        KIT_STREAM_HOOKS,
        .offer = carrier->describe,
        .accept = carrier->connect,
        .start = carrier->start,
        .socket_ready = carrier->connect == NULL ? serve_socket : NULL,
        .post = kit_stream_post,
        .poll = kit_stream_poll,
        .arm = carrier->arm,
        .linger = kit_stream_linger,
        .stop = carrier->stop,
        .engine = &engine,
    };
}

const char *kit_carrier_problem(const struct kit_plugin *plugin)
{
    const struct kit_carrier *carrier = plugin->stream;

    if ((plugin->flags & HCOMM_NIC_CAP_DEVICE_MEMORY) != 0)
        return "a `stream` is copied by the processor, so it cannot have HCOMM_NIC_CAP_DEVICE_MEMORY";
    if (carrier->send == NULL)
        return "its stream has no `send`";
    if (carrier->want_room == NULL)
        return "its stream has no `want_room`";
    if (carrier->peek == NULL)
        return "its stream has no `peek`";
    return carrier->arm == NULL ? "its stream has no `arm`" : NULL;
}
