#include "host_log.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "mon_file.h"

/* Holds the name of the first file that we wrote in a folder. Earlier ones are upstream's, and stay. */
#define FIRST_FILE_MARK ".first-hcomm-log"
#define FOUR_DIGITS "[0-9][0-9][0-9][0-9]"
#define NAME_PATTERN FOUR_DIGITS FOUR_DIGITS "_" FOUR_DIGITS "[0-9][0-9]_[0-9][0-9][0-9].txt"

enum {
    DEVICE_LIMIT_BYTES = 1 << 30,
    PRUNE_INTERVAL_BYTES = DEVICE_LIMIT_BYTES / 16,
    BLOCK_BYTES = 4096,
    MARK_MAX_BYTES = 64,
    DEFAULT_RESPONDER_PORT = 13886,
    STATE_INVALID = 1,
    STATE_VALID = 2
};

struct page {
    const struct device *device;
    const char *address;
    const struct probe_batch *batch;
};

static char *list_targets(const struct probe_batch *batch)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    for (uint32_t i = 0; i < batch->count; i++)
        fprintf(out, "target[%u]=%s,srcPort=%u\n", i, batch->tasks[i].peer.text, batch->tasks[i].sport);
    mon_close_text(out);
    return text;
}

static void print_setup(FILE *out, const struct page *page)
{
    const struct probe_batch *batch = page->batch;
    uint32_t port = page->device->setup->responder_port;
    bool all_added = true;
    for (uint32_t i = 0; i < batch->count; i++) {
        fprintf(out,
                "add targetInfo[%u]: clientDev=%u,srcIp=%s,dstIp=%s,srcPort=%u,targetPort=%u,sl=%u,tc=%u\n",
                i, page->device->config.id, page->address, batch->tasks[i].peer.text, batch->tasks[i].sport,
                port != 0 ? port : DEFAULT_RESPONDER_PORT, batch->work->service_level,
                batch->work->traffic_class);
        all_added = all_added && batch->results[i].outcome == RPC_DONE;
    }
    fputs(all_added ? "HccnRpingAddTarget success\n" : "HccnRpingAddTarget failed,ret=2\n", out);
}

static void print_packets(FILE *out, const struct probe_batch *batch)
{
    for (uint32_t loop = 0; loop < batch->work->times; loop++) {
        fprintf(out, "loop=%u,getRet=0\n", loop);
        for (uint32_t i = 0; i < batch->count; i++) {
            const HcommNicDiagSample *sample = &batch->samples[(size_t)i * batch->work->times + loop];
            bool sent = sample->outcome != HCOMM_NIC_DIAG_NOT_SENT;
            bool answered = sample->outcome == HCOMM_NIC_DIAG_ANSWERED;
            uint64_t rtt_us = answered ? (sample->rttNs + 500) / 1000 : 0;
            fprintf(out,
                    "target=%u,dstIp=%s,srcPort=%u,txPkt=%d,rxPkt=%d,minRTT=%" PRIu64 ",maxRTT=%" PRIu64
                    ",avgRTT=%" PRIu64 ",state=%d\n",
                    i, batch->tasks[i].peer.text, batch->tasks[i].sport, sent, answered, rtt_us, rtt_us,
                    rtt_us, sent ? STATE_VALID : STATE_INVALID);
        }
    }
}

/* Two files of one millisecond get different names. */
static char *next_path(struct host_log *log, const char *folder)
{
    uint64_t now_ms = (uint64_t)(mon_unix_seconds() * 1000);
    bool taken = now_ms <= log->last_name_ms && log->last_name_ms - now_ms < 1000;
    log->last_name_ms = taken ? log->last_name_ms + 1 : now_ms;
    time_t seconds = (time_t)(log->last_name_ms / 1000);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y%m%d_%H%M%S", localtime_r(&seconds, &local));
    return mon_format("%s/%s_%03u.txt", folder, stamp, (unsigned)(log->last_name_ms % 1000));
}

static int is_log_name(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN, entry->d_name, 0) == 0;
}

static int64_t disk_bytes(int64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

/* Keeps our newest files, and leaves room for those to come before the next call. */
static void remove_oldest(const char *folder, const char *first_name)
{
    struct dirent **entries = NULL;
    int64_t bytes = PRUNE_INTERVAL_BYTES;
    for (int i = scandir(folder, &entries, is_log_name, alphasort); i-- > 0;) {
        char *path = mon_format("%s/%s", folder, entries[i]->d_name);
        struct stat status;
        if (strcmp(entries[i]->d_name, first_name) >= 0 && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode)) {
            bytes += disk_bytes(status.st_size);
            if (bytes > DEVICE_LIMIT_BYTES)
                unlink(path);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
}

static bool make_room(struct host_log *log, const char *folder, const char *name, size_t size,
                      struct mon_error *err)
{
    log->bytes_until_prune -= disk_bytes((int64_t)size);
    if (log->bytes_until_prune >= 0)
        return true;
    char *mark = mon_format("%s/" FIRST_FILE_MARK, folder);
    char *first_name = NULL;
    size_t length = 0;
    struct mon_error ignored;
    bool ok = true;
    if (mon_read_file(mark, MARK_MAX_BYTES, &first_name, &length, &ignored) &&
        fnmatch(NAME_PATTERN, first_name, 0) == 0)
        remove_oldest(folder, first_name);
    else
        ok = mon_write_file(mark, name, strlen(name), 0600, err);
    if (ok)
        log->bytes_until_prune = PRUNE_INTERVAL_BYTES - disk_bytes((int64_t)size);
    free(first_name);
    free(mark);
    return ok;
}

static bool write_page(struct host_log *log, const struct page *page, bool setup, struct mon_error *err)
{
    const struct probe_batch *batch = page->batch;
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fprintf(out, "devId=%u\nsrcDevIp=%s\ntimes=%u\nintervalMs=%u\ntargetNum=%u\n%s---\n",
            page->device->config.id, page->address, setup ? 0 : batch->work->times, batch->work->interval_ms,
            batch->count, log->targets);
    if (setup)
        print_setup(out, page);
    else
        print_packets(out, batch);
    mon_close_text(out);
    char *folder = mon_format("%s/npu%u", log->directory, page->device->config.id);
    char *path = next_path(log, folder);
    bool ok = mon_make_directories(folder, 0700, err) &&
              make_room(log, folder, strrchr(path, '/') + 1, size, err) &&
              mon_write_file(path, text, size, 0600, err);
    free(path);
    free(folder);
    free(text);
    return ok;
}

bool host_log_turn(struct host_log *log, struct device *device, const struct probe_batch *batch,
                   struct mon_error *err)
{
    if (log->directory == NULL || batch->samples == NULL)
        return true;
    if (!device_enter(device, 0, err))
        return false;
    HcommNicDiagAddress address = device->address;
    device_leave(device);

    struct page page = {device, address.text, batch};
    char *targets = list_targets(batch);
    bool changed = log->targets == NULL || strcmp(targets, log->targets) != 0;
    free(log->targets);
    log->targets = targets;
    if (changed && !write_page(log, &page, true, err)) {
        host_log_finish(log); /* so that the next turn tries again */
        return false;
    }
    return write_page(log, &page, false, err);
}

void host_log_finish(struct host_log *log)
{
    free(log->targets);
    log->targets = NULL;
}
