/* SPDX-License-Identifier: Apache-2.0 */
#include "kit_tokens.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "kit_base.h"
#include "kit_list.h"

enum {
    BITS_PER_WORD = 64
};

/* Keeps a place taken while no token opens it. */
static const struct kit_region disabled = {.token = UINT64_MAX};

static _Atomic(const struct kit_region *) *token_place(const struct kit_tokens *tokens, uint64_t token)
{
    const uint64_t place = token % KIT_MAX_REGIONS;
    struct kit_token_page *page = tokens->pages[place / KIT_TOKENS_PER_PAGE];
    return page != NULL ? &page->regions[place % KIT_TOKENS_PER_PAGE] : NULL;
}

int32_t kit_tokens_issue(struct kit_tokens *tokens, struct kit_region *region)
{
    uint32_t place = tokens->first_vacant;
    uint32_t secret = 0;

    while (place < KIT_MAX_REGIONS && token_place(tokens, place) != NULL &&
           *token_place(tokens, place) != NULL)
        place++;
    if (place == KIT_MAX_REGIONS)
        return KIT_ERROR(HCCL_E_UNAVAIL, "an endpoint holds at most %d registrations: unregister some",
                         KIT_MAX_REGIONS);
    /* Never 0, so that no token is. */
    while (secret == 0) {
        if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
            return KIT_ERROR(HCCL_E_SYSCALL, "getrandom failed: %s", kit_strerror(errno));
    }
    if (token_place(tokens, place) == NULL) {
        struct kit_token_page *page = calloc(1, sizeof *page);
        if (page == NULL)
            return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");
        tokens->pages[place / KIT_TOKENS_PER_PAGE] = page;
    }
    region->token = (uint64_t)secret * KIT_MAX_REGIONS + place;
    tokens->first_vacant = place + 1;
    kit_tokens_disable(tokens, region);
    return HCCL_SUCCESS;
}

void kit_tokens_enable(struct kit_tokens *tokens, const struct kit_region *region)
{
    *token_place(tokens, region->token) = region;
}

void kit_tokens_disable(struct kit_tokens *tokens, const struct kit_region *region)
{
    *token_place(tokens, region->token) = &disabled;
}

void kit_tokens_return(struct kit_tokens *tokens, const struct kit_region *region)
{
    const uint32_t place = (uint32_t)(region->token % KIT_MAX_REGIONS);

    *token_place(tokens, place) = NULL;
    if (place < tokens->first_vacant)
        tokens->first_vacant = place;
}

void kit_tokens_fini(struct kit_tokens *tokens)
{
    for (size_t i = 0; i < KIT_COUNT(tokens->pages); i++)
        free(atomic_exchange(&tokens->pages[i], NULL));
    tokens->first_vacant = 0;
}

static _Atomic uint64_t *shown_word(const struct kit_shown *shown, uint64_t token)
{
    _Atomic uint64_t *bits = shown->bits;
    return bits != NULL ? &bits[token % KIT_MAX_REGIONS / BITS_PER_WORD] : NULL;
}

static uint64_t shown_bit(uint64_t token)
{
    return UINT64_C(1) << token % BITS_PER_WORD;
}

bool kit_shown_add(struct kit_shown *shown, uint64_t token)
{
    if (shown->bits == NULL)
        shown->bits = calloc(KIT_MAX_REGIONS / BITS_PER_WORD, sizeof(uint64_t));
    _Atomic uint64_t *word = shown_word(shown, token);
    if (word != NULL)
        atomic_fetch_or(word, shown_bit(token));
    return word != NULL;
}

bool kit_shown_has(const struct kit_shown *shown, uint64_t token)
{
    _Atomic uint64_t *word = shown_word(shown, token);
    return word != NULL && (*word & shown_bit(token)) != 0;
}

void kit_shown_remove(struct kit_shown *shown, uint64_t token)
{
    _Atomic uint64_t *word = shown_word(shown, token);
    if (word != NULL)
        atomic_fetch_and(word, ~shown_bit(token));
}

void kit_shown_fini(struct kit_shown *shown)
{
    free((void *)atomic_exchange(&shown->bits, NULL));
}
