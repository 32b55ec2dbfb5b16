/* SPDX-License-Identifier: Apache-2.0 */
#include "retention_survey.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "mon_file.h"
#include "retention_layout.h"

enum {
    MAX_GAPS_NAMED = 8
};

/* Plain, then compressed, which is the order that a file takes. One that cannot be looked at counts as there.
 */
static bool look_at(const char *folder, const char *name, struct stat *status)
{
    static const char *const suffixes[] = {"", ".gz"};
    bool found = false;
    for (size_t i = 0; !found && i < MON_COUNT(suffixes); i++) {
        char *path = mon_format("%s/%s%s", folder, name, suffixes[i]);
        *status = (struct stat){.st_size = 1};
        found = stat(path, status) == 0 || (errno != ENOENT && errno != ENOTDIR);
        free(path);
    }
    return found;
}

static bool holds(const char *folder, const char *name)
{
    struct stat status;
    return look_at(folder, name, &status);
}

/* A rotation moves the files one by one, then advances the mark, and only then starts new ones. */
static bool is_unfinished(const char *run_dir, struct retention_part part, uint64_t marked_turn)
{
    char *part_dir = retention_part_path(run_dir, part);
    bool unfinished = marked_turn == part.first_turn;
    for (size_t i = 0; unfinished && i < RETENTION_FILE_COUNT; i++)
        unfinished = !holds(part_dir, retention_files[i].name) || !holds(run_dir, retention_files[i].name);
    free(part_dir);
    return unfinished;
}

/* A second line in any live file shows that a turn was written since the last rotation. */
static bool has_live_rows(const char *run_dir)
{
    uint32_t lines = 0;
    for (size_t i = 0; lines < 2 && i < RETENTION_FILE_COUNT; i++) {
        char *path = mon_format("%s/%s", run_dir, retention_files[i].name);
        FILE *file = fopen(path, "re");
        lines = 0;
        for (int byte; file != NULL && lines < 2 && (byte = getc(file)) != EOF;)
            lines += byte == '\n';
        if (file != NULL)
            fclose(file);
        free(path);
    }
    return lines == 2;
}

static void add_gap(struct retention_survey *survey, uint64_t first, uint64_t end)
{
    if (first < end)
        survey->gaps[survey->gap_count++] = (struct retention_turns){first, end};
}

/* Returns the turn after the last that a part holds. */
static uint64_t survey_parts(const char *run_dir, const char *name, const struct retention_part *parts,
                             size_t count, struct retention_survey *survey)
{
    uint64_t end = survey->first_turn;
    for (size_t i = 0; i < count; i++) {
        char *part_dir = retention_part_path(run_dir, parts[i]);
        struct stat status;
        if (look_at(part_dir, name, &status) && (status.st_size != 0 || !survey->has_header)) {
            add_gap(survey, end, parts[i].first_turn);
            end = parts[i].last_turn + 1;
            survey->parts[survey->part_count++] = (struct retention_turns){parts[i].first_turn, end};
            survey->modified_s = status.st_mtime;
        }
        free(part_dir);
    }
    return end;
}

static void survey_rotation(const char *run_dir, const char *name, const struct retention_part *parts,
                            size_t count, struct retention_survey *survey)
{
    uint64_t marked_turn = survey->live_turn;
    survey->parts = mon_calloc(count, sizeof(*survey->parts));
    survey->gaps = mon_calloc(count + 1, sizeof(*survey->gaps));
    survey->first_turn = count != 0 ? parts[0].first_turn : marked_turn;
    uint64_t end = survey_parts(run_dir, name, parts, count, survey);
    bool unfinished = count != 0 && is_unfinished(run_dir, parts[count - 1], marked_turn);
    if (count != 0 && parts[count - 1].last_turn >= marked_turn)
        survey->live_turn = unfinished && end <= marked_turn ? marked_turn : parts[count - 1].last_turn + 1;

    struct stat status;
    bool live = look_at(run_dir, name, &status);
    /* A file that the run never wrote, or that has no header yet, has no gaps. */
    if (survey->part_count == 0 && (!live || status.st_size == 0))
        return;
    /* coverage.tsv is the last to be started again, and samples.tsv the first to be moved. */
    const char *witness = strcmp(name, "coverage.tsv") != 0 ? "coverage.tsv" : "samples.tsv";
    bool lost =
        !live && (unfinished ? end <= marked_turn : holds(run_dir, witness) || has_live_rows(run_dir));
    add_gap(survey, end, lost ? RETENTION_NO_END : survey->live_turn);
}

bool retention_survey(const char *run_dir, const char *name, uint64_t turns, struct retention_survey *survey,
                      struct mon_error *err)
{
    *survey = (struct retention_survey){0};
    if (!retention_read_mark(run_dir, &survey->live_turn, err))
        return false;
    for (size_t i = 0; i < RETENTION_FILE_COUNT; i++) {
        if (strcmp(name, retention_files[i].name) != 0)
            continue;
        size_t count = 0;
        size_t skipped = 0;
        struct retention_part *parts = retention_list_parts(run_dir, &count);
        if (parts == NULL)
            return mon_fail(err, "cannot list %s/rotated: %s", run_dir, strerror(errno));
        /* A part stays if the turns up to the next one are needed, so that a missing part there is seen. */
        while (turns != 0 && skipped + 1 < count &&
               parts[count - 1].last_turn + 1 - parts[skipped + 1].first_turn >= turns)
            skipped++;
        survey->numbered = count != 0 || holds(run_dir, RETENTION_MARK);
        survey->has_header = retention_files[i].has_header;
        survey_rotation(run_dir, name, parts + skipped, count - skipped, survey);
        free(parts);
    }
    struct stat status;
    bool live = look_at(run_dir, name, &status);
    survey->found = live || survey->part_count != 0;
    survey->modified_s = live ? status.st_mtime : survey->modified_s;
    return true;
}

void retention_survey_free(struct retention_survey *survey)
{
    free(survey->parts);
    free(survey->gaps);
    *survey = (struct retention_survey){0};
}

char *retention_describe_gaps(const char *name, const struct retention_survey *survey)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fprintf(out, "%s is missing for turns", name);
    for (size_t i = 0; i < survey->gap_count && i < MAX_GAPS_NAMED; i++) {
        fprintf(out, "%s %" PRIu64, i != 0 ? "," : "", survey->gaps[i].first);
        if (survey->gaps[i].end == RETENTION_NO_END)
            fputs(" and later", out);
        else
            fprintf(out, " to %" PRIu64, survey->gaps[i].end - 1);
    }
    if (survey->gap_count > MAX_GAPS_NAMED)
        fprintf(out, " and %zu more ranges", survey->gap_count - MAX_GAPS_NAMED);
    mon_close_text(out);
    return text;
}
