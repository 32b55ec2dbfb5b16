/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses an endpoint's provider and domain. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "ofi.h"

/* That provider runs on HCOMM's plugins, so it could run on this one. libfabric does not ask one after "^".
 */
#define OWN_PROVIDER "hcomm"
#define ANY_OTHER_PROVIDER "^" OWN_PROVIDER

enum {
    NAME_BYTES = 64,
    LIST_BYTES = 300,
};

struct wish {
    const char *provider, *domain; /* empty for any */
    const char *address;           /* NULL for any */
    enum fi_ep_type type;
    bool is_remote, is_ordered, binds_regions;
};

static bool is_own(const char *layers)
{
    for (const char *at = layers; *at; at += *at == ';') {
        const size_t length = strcspn(at, ";");
        if (length == strlen(OWN_PROVIDER) && !strncasecmp(at, OWN_PROVIDER, length))
            return true;
        at += length;
    }
    return false;
}

/* A hint would not do, as some providers ignore it. */
static struct fi_info *keep_domain(struct fi_info *list, const char *domain)
{
    for (struct fi_info **at = &list; *at && *domain;) {
        struct fi_info *info = *at;
        if (strcmp(info->domain_attr->name, domain) == 0) {
            at = &info->next;
        } else {
            *at = info->next;
            info->next = NULL;
            ofi_calls.freeinfo(info);
        }
    }
    return list;
}

/* What fits, best first, or NULL. */
static struct fi_info *ask(const struct wish *wish)
{
    struct fi_info *found = NULL, *hints = ofi_calls.dupinfo(NULL);
    if (!hints)
        return NULL;
    hints->caps = FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MSG;
    hints->caps |= wish->is_remote ? FI_REMOTE_COMM : 0;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = wish->type;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    hints->tx_attr->msg_order = wish->is_ordered ? FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAW : 0;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_ENDPOINT;
    if (!wish->binds_regions)
        hints->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup(*wish->provider ? wish->provider : ANY_OTHER_PROVIDER);
    if (!hints->fabric_attr->prov_name ||
        ofi_calls.getinfo(OFI_API_VERSION, wish->address, NULL, wish->address ? FI_SOURCE : 0, hints, &found))
        found = NULL;
    ofi_calls.freeinfo(hints);
    return keep_domain(found, wish->domain);
}

static bool has_ip_addresses(const struct fi_info *info)
{
    return info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
           info->addr_format == FI_SOCKADDR_IN6;
}

/* Asks the offer's provider again, for this endpoint's address and for order. */
static void take(struct ofi_endpoint *endpoint, const struct fi_info *offer, const char *provider,
                 const char *domain)
{
    const struct kit_address_text address = kit_address_format(&endpoint->kit.address);
    struct wish wish = {
        .provider = offer->fabric_attr->prov_name,
        .domain = has_ip_addresses(offer) ? domain : offer->domain_attr->name,
        .address = has_ip_addresses(offer) ? address.text : NULL,
        .type = FI_EP_RDM,
        .binds_regions = offer->domain_attr->mr_mode & FI_MR_ENDPOINT,
    };
    wish.is_ordered = !wish.binds_regions;

    /* For one peer a plain connection is enough, and ofi_rxm would add 70 MB of buffers to each channel. */
    char core[NAME_BYTES];
    snprintf(core, sizeof core, "%.*s", (int)strcspn(wish.provider, ";"), wish.provider);
    struct wish connected = wish;
    connected.provider = core;
    connected.type = FI_EP_MSG;
    struct fi_info *info = wish.is_ordered && !strchr(provider, ';') ? ask(&connected) : NULL;
    if (!info)
        info = ask(&wish);
    if (!info && wish.is_ordered) {
        wish.is_ordered = false;
        info = ask(&wish);
    }
    if (!info)
        return;
    const struct fi_ep_attr *most = info->ep_attr;
    endpoint->is_ordered = wish.is_ordered && most->max_order_waw_size >= most->max_msg_size &&
                           most->max_order_raw_size >= most->max_msg_size;
    endpoint->binds_regions = wish.binds_regions;
    endpoint->info = info;
}

/* Names each provider once, and frees the list. */
static void name_providers(struct fi_info *list, char text[LIST_BYTES])
{
    size_t used = 0;
    snprintf(text, LIST_BYTES, "none");
    for (const struct fi_info *info = list; info && used < LIST_BYTES; info = info->next) {
        const char *name = info->fabric_attr->prov_name;
        const struct fi_info *first = list;
        while (strcmp(first->fabric_attr->prov_name, name) != 0)
            first = first->next;
        if (first == info && !is_own(name))
            used += (size_t)snprintf(text + used, LIST_BYTES - used, "%s%s", used ? ", " : "", name);
    }
    if (list)
        ofi_calls.freeinfo(list);
}

static int32_t refuse(const struct ofi_endpoint *endpoint, const char *provider, const char *domain)
{
    char fit[LIST_BYTES], all[LIST_BYTES];
    struct fi_info *found = NULL, *hints = ofi_calls.dupinfo(NULL);
    if (hints) {
        hints->mode = ~UINT64_C(0);
        hints->domain_attr->mr_mode = ~(FI_MR_BASIC | FI_MR_SCALABLE);
        hints->fabric_attr->prov_name = strdup(ANY_OTHER_PROVIDER);
        if (!hints->fabric_attr->prov_name ||
            ofi_calls.getinfo(OFI_API_VERSION, NULL, NULL, 0, hints, &found))
            found = NULL;
        ofi_calls.freeinfo(hints);
    }
    name_providers(found, all);
    name_providers(ask(&(struct wish){.provider = "", .domain = ""}), fit);
    return KIT_ERROR(HCCL_E_NOT_FOUND,
                     "no libfabric provider%s%s has RMA at %s%s%s. Found: %s. With RMA: %s. "
                     "See HCOMM_NIC_OFI_PROVIDER, FI_PROVIDER and fi_info",
                     *provider ? " named " : "", provider, kit_address_format(&endpoint->kit.address).text,
                     *domain ? " in the domain " : "", domain, all, fit);
}

int32_t ofi_choose_provider(struct ofi_endpoint *endpoint, const char *provider, const char *domain)
{
    if (is_own(provider))
        return KIT_ERROR(HCCL_E_PARA, "the provider " OWN_PROVIDER " runs on HCOMM's plugins: "
                                      "use its plugin directly, or change HCOMM_NIC_OFI_PROVIDER");
    /* libfabric may rank shm above tcp, but the peer may be on another host. */
    for (int remote = 1; remote >= 0 && !endpoint->info; remote--) {
        struct fi_info *offers =
            ask(&(struct wish){.provider = provider, .domain = domain, .is_remote = remote});
        for (const struct fi_info *offer = offers; offer && !endpoint->info; offer = offer->next) {
            if (!is_own(offer->fabric_attr->prov_name))
                take(endpoint, offer, provider, domain);
        }
        if (offers)
            ofi_calls.freeinfo(offers);
    }
    return endpoint->info ? HCCL_SUCCESS : refuse(endpoint, provider, domain);
}
