/* Checks a frame that has arrived, and hands it to the half that it is for. */
#include "engine_internal.h"

#include <string.h>

/* Reading a bool that holds another value is undefined. */
static bool is_bool(const bool *flag)
{
    return *(const uint8_t *)flag <= 1;
}

static bool segment_is_sound(const struct engine_segment *segment, enum engine_service service)
{
    const struct engine_request *request = &segment->request;

    return request->op <= ENGINE_NOP && is_bool(&request->has_immediate) && is_bool(&request->solicited) &&
           is_bool(&request->invalidates) && is_bool(&segment->late) && segment->offset <= request->length &&
           segment->length <= request->length - segment->offset && engine_carries(service, request->op) &&
           (!request->invalidates || request->op == ENGINE_SEND) &&
           (!request->has_immediate || request->op == ENGINE_SEND || request->op == ENGINE_WRITE);
}

static bool request_is_sound(const struct engine_frame *frame)
{
    uint64_t sent = 0;
    uint64_t all = 0;

    for (uint32_t i = 0; i < frame->header.count; i++) {
        const struct engine_segment *segment = &frame->segments[i];
        if (!segment_is_sound(segment, frame->header.service))
            return false;
        sent += engine_op_fetches(segment->request.op) ? 0 : segment->length;
        all += segment->length;
    }
    return frame->header.count > 0 && is_bool(&frame->header.route.paired) &&
           sent == frame->header.data_bytes && all <= ENGINE_FRAME_BYTES;
}

size_t engine_frame_head_bytes(const struct engine_frame_header *header)
{
    return sizeof(*header) +
           (header->type == ENGINE_FRAME_REQUEST ? header->count * sizeof(struct engine_segment) : 0);
}

bool engine_on_frame(struct engine_link *link, struct engine_frame *frame, size_t size)
{
    const struct engine_frame_header *header = &frame->header;

    if (size < sizeof(*header) || header->type > ENGINE_FRAME_MISDIRECTED ||
        header->service >= ENGINE_SERVICE_COUNT || header->count > ENGINE_FRAME_SEGMENTS ||
        header->data_bytes > ENGINE_FRAME_BYTES || header->status >= MOCK_STATUS_COUNT ||
        size != engine_frame_head_bytes(header) + header->data_bytes ||
        (header->type == ENGINE_FRAME_REQUEST && !request_is_sound(frame)))
        return false;
    memmove(frame->data, (uint8_t *)frame + engine_frame_head_bytes(header), header->data_bytes);
    if (header->type == ENGINE_FRAME_REQUEST)
        engine_on_request(link, frame);
    else
        engine_on_reply(frame);
    return true;
}
