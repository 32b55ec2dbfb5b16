#include "retention_layout.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "mon_file.h"
#include "mon_text.h"

#define MARK_HEAD "hcomm-monitor retention format 1"
#define MARK_KEY "first_live_turn"
#define MARK_NAME_KEY "removable_as "

enum {
    MARK_MAX_BYTES = 4096,
    TURN_DIGITS = 10,
};

const struct retention_file retention_files[RETENTION_FILE_COUNT] = {
    {"samples.tsv", true},
    {"paths.tsv", true},
    {"coverage.tsv", true},
    {"congestion.tsv", true},
    {"link_lat.txt", true},
    {"link_pass_rate.txt", true},
    {"bad_link.txt", false},
    {"bad_link_candidate.txt", false},
    {"l2_status/l2_path_lat.txt", true},
    {"l2_status/l2_path_passrate.txt", true},
    {"metrics/mac_tx_pfc_pkt_num.txt", true},
    {"metrics/mac_rx_pfc_pkt_num.txt", true},
    {"metrics/roce_tx_cnp_pkt_num.txt", true},
    {"metrics/roce_rx_cnp_pkt_num.txt", true},
};

const char *const retention_folders[RETENTION_FOLDER_COUNT] = {"l2_status", "metrics"};

char *retention_part_path(const char *run_dir, struct retention_part part)
{
    return mon_format("%s/rotated/%0*" PRIu64 "-%0*" PRIu64, run_dir, TURN_DIGITS, part.first_turn,
                      TURN_DIGITS, part.last_turn);
}

static bool parse_part_name(char *name, struct retention_part *part)
{
    if (strlen(name) != 2 * TURN_DIGITS + 1 || name[TURN_DIGITS] != '-')
        return false;
    name[TURN_DIGITS] = '\0';
    return mon_parse_u64(name, UINT64_MAX, &part->first_turn) &&
           mon_parse_u64(name + TURN_DIGITS + 1, UINT64_MAX, &part->last_turn) &&
           part->first_turn <= part->last_turn;
}

struct retention_part *retention_list_parts(const char *run_dir, size_t *count)
{
    char *folder = mon_format("%s/rotated", run_dir);
    struct dirent **entries = NULL;
    int entry_count = scandir(folder, &entries, NULL, alphasort);
    int cause = errno;
    free(folder);
    *count = 0;
    if (entry_count < 0 && cause != ENOENT && cause != ENOTDIR) {
        errno = cause;
        return NULL;
    }
    struct retention_part *parts = mon_calloc(entry_count > 0 ? (size_t)entry_count : 0, sizeof(*parts));
    for (int i = 0; i < entry_count; i++) {
        if (entries[i]->d_type != DT_LNK && parse_part_name(entries[i]->d_name, &parts[*count]))
            ++*count;
        free(entries[i]);
    }
    free(entries);
    return parts;
}

static const char *own_name(const char *run_dir)
{
    const char *slash = strrchr(run_dir, '/');
    return slash != NULL ? slash + 1 : run_dir;
}

struct mark {
    uint64_t first_live_turn;
    bool removable;
};

/* A copy that has been through Windows may have CRLF. */
static bool parse_mark(char *text, const char *name, struct mark *mark)
{
    char *rest = NULL;
    const char *head = strtok_r(text, "\r\n", &rest);
    const char *key = strtok_r(NULL, " \r\n", &rest);
    const char *number = strtok_r(NULL, "\r\n", &rest);
    const char *consent = strtok_r(NULL, "\r\n", &rest);
    mark->removable = consent != NULL && strncmp(consent, MARK_NAME_KEY, strlen(MARK_NAME_KEY)) == 0 &&
                      strcmp(consent + strlen(MARK_NAME_KEY), name) == 0;
    return number != NULL && strcmp(head, MARK_HEAD) == 0 && strcmp(key, MARK_KEY) == 0 &&
           mon_parse_u64(number, UINT64_MAX, &mark->first_live_turn);
}

static bool read_mark(const char *run_dir, struct mark *mark, struct mon_error *err)
{
    char *path = mon_format("%s/" RETENTION_MARK, run_dir);
    char *text = NULL;
    size_t size = 0;
    *mark = (struct mark){0};
    bool ok = mon_is_absent(path) ||
              (mon_read_file(path, MARK_MAX_BYTES, &text, &size, err) &&
               (parse_mark(text, own_name(run_dir), mark) ||
                mon_fail(err, "%s is not retention format 1; use the release that wrote it", path)));
    free(text);
    free(path);
    return ok;
}

bool retention_read_mark(const char *run_dir, uint64_t *first_live_turn, struct mon_error *err)
{
    struct mark mark;
    bool ok = read_mark(run_dir, &mark, err);
    *first_live_turn = mark.first_live_turn;
    return ok;
}

bool retention_is_removable(const char *run_dir)
{
    struct mark mark;
    struct mon_error ignored;
    return read_mark(run_dir, &mark, &ignored) && mark.removable;
}

bool retention_write_mark(const char *run_dir, uint64_t first_live_turn, bool removable,
                          struct mon_error *err)
{
    char *path = mon_format("%s/" RETENTION_MARK, run_dir);
    char *consent = removable ? mon_format(MARK_NAME_KEY "%s\n", own_name(run_dir)) : mon_strdup("");
    char *text = mon_format(MARK_HEAD "\n" MARK_KEY " %" PRIu64 "\n%s", first_live_turn, consent);
    bool ok = mon_write_file(path, text, strlen(text), 0644, err);
    free(text);
    free(consent);
    free(path);
    return ok;
}

uint64_t retention_file_bytes(const char *folder, const char *name, const char *suffix)
{
    char *path = mon_format("%s/%s%s", folder, name, suffix);
    struct stat status;
    bool regular = lstat(path, &status) == 0 && S_ISREG(status.st_mode);
    free(path);
    return regular ? (uint64_t)status.st_size : 0;
}

uint64_t retention_turn_file_bytes(const char *folder)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < RETENTION_FILE_COUNT; i++) {
        bytes += retention_file_bytes(folder, retention_files[i].name, "");
        bytes += retention_file_bytes(folder, retention_files[i].name, ".gz");
        bytes += retention_file_bytes(folder, retention_files[i].name, ".gz.tmp");
    }
    return bytes;
}
