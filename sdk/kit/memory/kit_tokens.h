/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tokens: how a target knows that a peer was given a registration. Each registration has one, which travels
 * in its descriptor and comes back with every transfer that software carries out. Its low bits are a place
 * in the endpoint's table, and the rest is random, so a later registration of the same bytes has another.
 *
 * A transfer names an address, so where regions overlap the initiator cannot tell which one its caller
 * means. It names the newest, and first *shows* the tokens of all the others. The target then lets the
 * transfer through for as long as any registration that the peer has shown covers it.
 */
#ifndef KIT_TOKENS_H
#define KIT_TOKENS_H

#include "kit_regions.h"

enum {
    KIT_MAX_REGIONS = 65536, /* registrations of an endpoint */
    KIT_TOKENS_PER_PAGE = 256,
};

struct kit_token_page {
    _Atomic(const struct kit_region *) regions[KIT_TOKENS_PER_PAGE];
};

/* All zero is empty. One thread at a time may change it. */
struct kit_tokens {
    _Atomic(struct kit_token_page *) pages[KIT_MAX_REGIONS / KIT_TOKENS_PER_PAGE];
    uint32_t first_vacant; /* no place before it is free */
};

/* The registrations that one channel's peer has shown, as a bit for each place. All zero is none. */
struct kit_shown {
    _Atomic(_Atomic uint64_t *) bits;
};

/* Sets the region's token, which opens nothing yet. Logs its errors. */
int32_t kit_tokens_issue(struct kit_tokens *tokens, struct kit_region *region);
void kit_tokens_enable(struct kit_tokens *tokens, const struct kit_region *region);
void kit_tokens_disable(struct kit_tokens *tokens, const struct kit_region *region);
void kit_tokens_return(struct kit_tokens *tokens, const struct kit_region *region); /* frees its place */
void kit_tokens_fini(struct kit_tokens *tokens);

/* The registration, or NULL. Hold the reactor's lock, or one that `quiesce` takes. */
static inline const struct kit_region *kit_tokens_find(const struct kit_tokens *tokens, uint64_t token)
{
    const uint64_t place = token % KIT_MAX_REGIONS;
    const struct kit_token_page *page =
        atomic_load_explicit(&tokens->pages[place / KIT_TOKENS_PER_PAGE], memory_order_acquire);
    if (page == NULL)
        return NULL;
    const struct kit_region *region =
        atomic_load_explicit(&page->regions[place % KIT_TOKENS_PER_PAGE], memory_order_acquire);
    return region != NULL && region->token == token ? region : NULL;
}

bool kit_shown_add(struct kit_shown *shown, uint64_t token); /* one thread at a time; false: no memory */
bool kit_shown_has(const struct kit_shown *shown, uint64_t token);
void kit_shown_remove(struct kit_shown *shown, uint64_t token);
void kit_shown_fini(struct kit_shown *shown);

#endif
