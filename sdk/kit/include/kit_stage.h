/**
 * @file
 * Loads stages and runs packets through them, for any plugin that moves packets. See `docs/stages.md`.
 *
 * The runner has no thread, lock or clock: its owner serialises the calls and supplies the time.
 */
#ifndef KIT_STAGE_H
#define KIT_STAGE_H

#include <stdbool.h>

#include "hcomm_nic_stage.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KIT_STAGE_NEVER UINT64_MAX /**< The time of no timer. */

/** Limits. */
enum {
    KIT_MAX_STAGES = 8,                                      /**< In one pipeline. */
    KIT_MAX_CONTROL_BYTES = 256,                             /**< Of a stage's control packet. */
    KIT_PACKET_ROOM = KIT_MAX_STAGES * HCOMM_NIC_STAGE_ROOM, /**< Spare bytes at each end of a packet. */
};

/** Why a call returned false or NULL. */
struct kit_stage_error {
    char text[400]; /**< One line. */
};

/** A loaded stage. */
struct kit_stage {
    HcommNicStageOps ops;                                  /**< Its validated table. */
    HcommNicStageValue values[HCOMM_NIC_STAGE_MAX_PARAMS]; /**< Of its parameters. */
    void *library;                                         /**< From dlopen(), or NULL. */
};

/** Loads a stage from a file. Call kit_stage_close() whatever it returns. */
bool kit_stage_open(struct kit_stage *stage, const char *path, struct kit_stage_error *error);
/** The same for a stage that is linked in. */
bool kit_stage_adopt(struct kit_stage *stage, const HcommNicStageOps *ops, struct kit_stage_error *error);
/** Unloads a stage, after every pipeline that uses it has gone. */
void kit_stage_close(struct kit_stage *stage);

/** Checks a value against the stage's declaration, and copies it. */
bool kit_stage_set(struct kit_stage *stage, const char *name, const char *text,
                   struct kit_stage_error *error);

/** Packets come only from here. It has `length` bytes at `data`, and room at each end; NULL without memory.
 */
HcommNicPacket *kit_packet_new(uint32_t length);
/** Frees a packet. */
void kit_packet_free(HcommNicPacket *packet);
/** A word of the owner's that stays with the packet, out of the stages' sight. It starts as 0. */
uint64_t *kit_packet_tag(HcommNicPacket *packet);

/** A queue, through `next`. All zero is empty. */
struct kit_packets {
    HcommNicPacket *head; /**< The oldest. */
    HcommNicPacket *tail; /**< The newest. */
};

/** Takes the packet over. */
void kit_packets_append(struct kit_packets *queue, HcommNicPacket *packet);
/** Removes the oldest. NULL if it is empty. */
HcommNicPacket *kit_packets_take(struct kit_packets *queue);
/** Frees all its packets. */
void kit_packets_free(struct kit_packets *queue);

/** The two ends of a pipeline. The first three take the packet over. */
struct kit_pipeline_owner {
    void (*transmit)(void *owner, HcommNicPacket *packet);               /**< It has left the last stage. */
    void (*deliver)(void *owner, HcommNicPacket *packet);                /**< It has left the first. */
    void (*dropped)(void *owner, HcommNicPacket *packet, bool outgoing); /**< A stage has dropped it. */
    /** Fills in the devices and the entropy of a control packet from its flow. False if that is closed. */
    bool (*address)(void *owner, HcommNicPacket *packet);
    /** As HcommNicStageHost::checkRoute. NULL if the fabric has no source routing. */
    HcommNicRouteCheck (*check_route)(void *owner, uint32_t destination, const uint32_t *hops,
                                      uint32_t hop_count, char *why, uint32_t why_size);
};

/** For kit_pipeline_create(). */
struct kit_pipeline_config {
    const struct kit_stage *stages;        /**< In the order of sending. They must outlive the pipeline. */
    uint32_t stage_count;                  /**< Up to #KIT_MAX_STAGES. */
    uint32_t device;                       /**< The number of this device. */
    uint64_t seed;                         /**< For the stages' random numbers. */
    uint64_t now_ns;                       /**< The time, on the owner's clock. */
    const struct kit_pipeline_owner *ends; /**< It must outlive the pipeline. */
    void *owner;                           /**< Passed to `ends`. */
};

struct kit_pipeline;

/** NULL, with `error`, if a stage refuses. With no stages, packets go straight to the owner's other end. */
struct kit_pipeline *kit_pipeline_create(const struct kit_pipeline_config *config,
                                         struct kit_stage_error *error);
/** Ends the stages' instances, and frees the pipeline. */
void kit_pipeline_destroy(struct kit_pipeline *pipeline);

/** Takes an outgoing packet over. It may call the owner any number of times before it returns. */
void kit_pipeline_send(struct kit_pipeline *pipeline, HcommNicPacket *packet, uint64_t now_ns);
/** The same for one that has arrived. */
void kit_pipeline_receive(struct kit_pipeline *pipeline, HcommNicPacket *packet, uint64_t now_ns);

/** Call once `address` refuses the flow, and not from the owner's callbacks. */
void kit_pipeline_close_flow(struct kit_pipeline *pipeline, uint64_t flow, uint64_t now_ns);

/** Runs the timers that are due. Not from the owner's callbacks. */
void kit_pipeline_tick(struct kit_pipeline *pipeline, uint64_t now_ns);
/** When the next one is, or #KIT_STAGE_NEVER. Any other call may change it. */
uint64_t kit_pipeline_due_ns(const struct kit_pipeline *pipeline);

/** Whether a control packet was ever lost for lack of memory. */
bool kit_pipeline_starved(const struct kit_pipeline *pipeline);

#ifdef __cplusplus
}
#endif

#endif
