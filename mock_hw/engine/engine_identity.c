/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tells the queue that a program means from a later holder of its number. A number has only 24 bits, and all
 * of a user's jobs draw on them. So a route says when it was given, and what is younger refuses it.
 */
#include "engine_internal.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kit_hash.h"

struct acquaintance {
    uint32_t number;
    uint64_t since_ns;
};

static struct {
    pid_t pid;
    uint64_t began_ns;
    uint32_t next_index;
} self;

void engine_identity_begin(void)
{
    self.began_ns = kit_now_ns();
    /* Unseeded, so that successive holders of a process number seldom have a queue number in common. That is
     * all that protects a number whose owner went before the program showed it to the mock. */
    if (self.pid != getpid())
        self.next_index = (uint32_t)kit_scatter(self.began_ns);
    self.pid = getpid();
}

uint32_t engine_next_queue_index(void)
{
    return self.next_index++ % ENGINE_MAX_QUEUES;
}

static int by_number(const void *a, const void *b)
{
    return (int)((const struct acquaintance *)a)->number - (int)((const struct acquaintance *)b)->number;
}

static struct acquaintance *find_acquaintance(const struct engine_queue *queue, uint32_t number)
{
    struct acquaintance *const *node =
        tfind(&(struct acquaintance){.number = number}, &queue->acquaintances, by_number);
    return node != NULL ? *node : NULL;
}

/* An address handle names no queue, and may serve peers that start after it was made. */
bool engine_date_datagram(struct engine_queue *queue, struct engine_route *route)
{
    struct acquaintance *known = find_acquaintance(queue, route->number);

    if (known == NULL) {
        known = malloc(sizeof(*known));
        if (known == NULL)
            return false;
        *known = (struct acquaintance){route->number, kit_now_ns()};
        if (tsearch(known, &queue->acquaintances, by_number) == NULL) {
            free(known);
            return false;
        }
    }
    if (known->since_ns > route->given_ns)
        route->given_ns = known->since_ns;
    return true;
}

void engine_meet(struct engine_queue *queue, uint32_t number)
{
    struct acquaintance *known = find_acquaintance(queue, number);
    if (known != NULL)
        known->since_ns = kit_now_ns();
}

void engine_forget_acquaintances(struct engine_queue *queue)
{
    tdestroy(queue->acquaintances, free);
    queue->acquaintances = NULL;
}

bool engine_is_misdirected(const struct engine_queue *queue, const struct engine_frame_header *header)
{
    /* As on hardware, a datagram is for whichever of the process's queues has the number now. */
    if (header->route.given_ns < (header->service == ENGINE_DATAGRAM ? self.began_ns : queue->created_ns))
        return true;
    if (queue->connected_ns == 0)
        return false;
    /* Soft-RoCE obeys any sender. That is kept for the queues that the two ends' processes had at the time.
     */
    const uint32_t process = header->sender >> ENGINE_QUEUE_BITS;
    return (process != queue->peer_number >> ENGINE_QUEUE_BITS && process != engine_process_number()) ||
           header->sender_created_ns > queue->connected_ns;
}

/* Not counted as a refusal: to outlive a peer is no misuse. */
void engine_report_misdirected(struct engine_queue *queue, uint32_t number)
{
    if (!queue->successor_reported)
        fprintf(
            stderr,
            "hcomm-mock: send: what queue %#x sends to %#x is dropped: that number is now another's, or its "
            "queue is connected elsewhere\n",
            queue->number, number);
    queue->successor_reported = true;
}
