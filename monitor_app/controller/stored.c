#include "stored.h"

#include <stdlib.h>

#include "mon_file.h"
#include "run_reader.h"
#include "topo_files.h"

struct stored_files stored_files_in(const struct config *config, const char *folder)
{
    const struct config_topology *names = &config->topology;
    return (struct stored_files){.folder = mon_strdup(folder),
                                 .tree = mon_format("%s/" TOPO_TREE_FILE, folder),
                                 .lldp = mon_format("%s/" TOPO_LLDP_FILE, folder),
                                 .allpath = mon_format("%s/%s", folder, names->allpath_output),
                                 .l2 = mon_format("%s/%s", folder, names->l2_path_output),
                                 .candidates = mon_format("%s/" STORED_CANDIDATES, folder)};
}

struct stored_files stored_files_of(const struct config *config)
{
    const char *subdir = config->topology.output_subdir;
    char *folder = mon_format(STORED_OUTPUT "%s%s", *subdir != '\0' ? "/" : "", subdir);
    struct stored_files files = stored_files_in(config, folder);
    free(folder);
    return files;
}

void stored_files_free(struct stored_files *files)
{
    free(files->folder);
    free(files->tree);
    free(files->lldp);
    free(files->allpath);
    free(files->l2);
    free(files->candidates);
}

static int compare_paths(const void *left, const void *right)
{
    const struct path *a = *(const struct path *const *)left;
    const struct path *b = *(const struct path *const *)right;
    uint64_t key_a = flow_key(a->flow) << 1 | a->direction;
    uint64_t key_b = flow_key(b->flow) << 1 | b->direction;
    return (key_a > key_b) - (key_a < key_b);
}

/* Sorted, so that neither the file nor the plan depends on which agent answered first. */
bool stored_write_candidates(const struct stored_files *files, const struct topology *topo,
                             const struct path_set *paths, struct mon_error *err)
{
    uint32_t count = path_set_count(paths);
    const struct path **sorted = mon_calloc(count, sizeof(const struct path *));
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = path_set_at(paths, i);
    qsort(sorted, count, sizeof(const struct path *), compare_paths);

    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fputs("turn\tfrom_ip\tto_ip\tsrc_sport\tdirection\thops\n", out);
    for (uint32_t i = 0; i < count; i++) {
        const struct path *path = sorted[i];
        if (path->hop_count == 0)
            continue;
        fprintf(out, "0\t%s\t%s\t%u\t%s", topo->devices[path->flow.from].ip, topo->devices[path->flow.to].ip,
                path->flow.sport, path->direction == PATH_REQUEST ? "request" : "reply");
        for (uint32_t hop = 0; hop < path->hop_count; hop++)
            fprintf(out, "%c%s", hop == 0 ? '\t' : ',', path_set_hop_text(paths, path->hops[hop]));
        fputc('\n', out);
    }
    mon_close_text(out);
    bool ok = mon_write_file(files->candidates, text, size, 0644, err);
    free(text);
    free(sorted);
    return ok;
}

static bool add_row(void *paths, const struct run_path_row *row)
{
    path_set_put(paths, row->flow, row->direction, row->hops, row->hop_count);
    return true;
}

bool stored_read_candidates(const struct stored_files *files, const struct topology *topo,
                            struct path_set *paths, struct mon_error *err)
{
    return run_read_paths(files->folder, topo, add_row, paths, err);
}

bool stored_read_discovered(const struct stored_files *files, const struct topology *topo,
                            struct path_set *paths, struct mon_error *err)
{
    return (mon_is_absent(files->allpath) || topo_read_paths(files->allpath, topo, paths, err)) &&
           (mon_is_absent(files->l2) || topo_read_paths(files->l2, topo, paths, err));
}

bool stored_plan_options(const struct config *config, const char *given, struct plan_options *options,
                         struct mon_error *err)
{
    *options = (struct plan_options){.sport_begin = (uint16_t)config->topology.sport_begin};
    return plan_kind_parse(given != NULL ? given : config->plan, &options->kind) ||
           mon_fail(err, "--plan: expected sparse or rfc, found \"%s\"", given);
}
