#include "deploy_bundle.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "deploy_ssh.h"
#include "hcomm_nic.h"
#include "mon_file.h"

struct deploy_bundles {
    const char *folder;
    const char *agent;
    pthread_mutex_t mutex;
    struct deploy_bundle *loaded;
};

void deploy_digest_add(char digest[DEPLOY_DIGEST_SIZE], const void *bytes, size_t size)
{
    unsigned char hash[EVP_MAX_MD_SIZE] = {0};
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (context == NULL || !EVP_DigestInit_ex(context, EVP_sha256(), NULL) ||
        !EVP_DigestUpdate(context, digest, strlen(digest)) || !EVP_DigestUpdate(context, bytes, size) ||
        !EVP_DigestFinal_ex(context, hash, NULL)) {
        mon_log_error("OpenSSL cannot compute SHA-256");
        _Exit(MON_EXIT_MISUSE);
    }
    EVP_MD_CTX_free(context);
    for (size_t i = 0; 2 * i + 1 < DEPLOY_DIGEST_SIZE; i++)
        snprintf(digest + 2 * i, 3, "%02x", hash[i]);
}

static void free_bundle(struct deploy_bundle *bundle)
{
    for (size_t i = 0; i < bundle->file_count; i++) {
        free(bundle->files[i].name);
        free(bundle->files[i].bytes);
    }
    free(bundle->files);
    free(bundle->arch);
    free(bundle);
}

static bool add_file(struct deploy_bundle *bundle, const char *path, const char *name, struct mon_error *err)
{
    struct deploy_file file = {NULL, NULL, 0};
    if (!mon_read_file(path, DEPLOY_MAX_FILE_BYTES, &file.bytes, &file.size, err))
        return false;
    file.name = mon_strdup(name);
    deploy_digest_add(bundle->digest, name, strlen(name));
    deploy_digest_add(bundle->digest, file.bytes, file.size);
    bundle->files = mon_realloc(bundle->files, bundle->file_count + 1, sizeof(file));
    bundle->files[bundle->file_count++] = file;
    return true;
}

static int is_library(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strstr(entry->d_name, ".so") != NULL;
}

static bool has_file(const struct deploy_bundle *bundle, const char *name)
{
    for (size_t i = 0; i < bundle->file_count; i++) {
        if (strcmp(bundle->files[i].name, name) == 0)
            return true;
    }
    return false;
}

static bool add_libraries(struct deploy_bundle *bundle, const char *folder, const char *inside,
                          struct mon_error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_library, alphasort);
    bool ok = count >= 0 || errno == ENOENT || mon_fail(err, "cannot list %s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        char *path = mon_format("%s/%s", folder, entries[i]->d_name);
        char *name = mon_format("%s/%s", inside, entries[i]->d_name);
        ok = ok && (has_file(bundle, name) || add_file(bundle, path, name, err));
        free(name);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

struct folders {
    char **paths;
    size_t count;
};

static void keep_folder(const char *folder, const char *distrust, void *argument)
{
    struct folders *folders = argument;
    if (distrust != NULL) {
        mon_log_warning("the plugins in %s are not sent: %s", folder, distrust);
        return;
    }
    folders->paths = mon_realloc(folders->paths, folders->count + 1, sizeof(char *));
    folders->paths[folders->count++] = mon_strdup(folder);
}

/* Of two files with one name, the host gets the one that wins here: the later. */
static bool add_own_plugins(struct deploy_bundle *bundle, struct mon_error *err)
{
    struct folders folders = {NULL, 0};
    bool ok = HcommNicVisitPluginFolders(keep_folder, &folders) == HCCL_SUCCESS ||
              mon_fail(err, "cannot find our plugin folder; is /proc mounted?");
    for (size_t i = folders.count; i-- > 0;) {
        ok = ok && add_libraries(bundle, folders.paths[i], "lib/hcomm_plugin", err);
        free(folders.paths[i]);
    }
    free(folders.paths);
    return ok;
}

/* A program for a machine that this table lacks is taken at its word. */
static bool is_for_another_machine(const char *path, const char *arch)
{
    static const struct {
        uint16_t machine;
        const char *arch;
    } known[] = {{EM_X86_64, "x86_64"}, {EM_AARCH64, "aarch64"}};
    Elf64_Ehdr header;
    FILE *file = fopen(path, "rbe");
    bool is_elf = file != NULL && fread(&header, sizeof(header), 1, file) == 1 &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    if (file != NULL)
        fclose(file);
    for (size_t i = 0; is_elf && i < MON_COUNT(known); i++) {
        if (header.e_machine == known[i].machine)
            return strcmp(arch, known[i].arch) != 0;
    }
    return false;
}

static bool load(const struct deploy_bundles *bundles, struct deploy_bundle *bundle, struct mon_error *err)
{
    struct utsname own;
    char *root = mon_format("%s/%s", bundles->folder, bundle->arch);
    bool packed = !mon_is_absent(root);
    bool native = uname(&own) == 0 && strcmp(own.machine, bundle->arch) == 0;
    char *agent = packed ? mon_format("%s/bin/rpc_host", root) : mon_beside_program("rpc_host");
    char *plugins = mon_format("%s/lib/hcomm_plugin", root);
    char *libraries = mon_format("%s/lib", root);
    bool replaced = bundles->agent != NULL && !is_for_another_machine(bundles->agent, bundle->arch);

    if (bundles->agent != NULL && !replaced)
        mon_log_warning("RPC_HOST_BIN is not a program for %s, so those hosts get %s", bundle->arch, agent);

    bool ok = true;
    if (!packed && !native)
        ok = mon_fail(err,
                      "there is no agent bundle for %s: put one in %s, or name another folder with --bundles",
                      bundle->arch, root);
    else if (!replaced && is_for_another_machine(agent, bundle->arch))
        ok = mon_fail(err, "%s is not a program for %s", agent, bundle->arch);
    ok = ok && add_file(bundle, replaced ? bundles->agent : agent, "bin/rpc_host", err) &&
         (packed ? add_libraries(bundle, plugins, "lib/hcomm_plugin", err) : add_own_plugins(bundle, err)) &&
         add_libraries(bundle, libraries, "lib", err);
    free(libraries);
    free(plugins);
    free(agent);
    free(root);
    return ok;
}

const struct deploy_bundle *deploy_bundles_get(struct deploy_bundles *bundles, const char *arch,
                                               struct mon_error *err)
{
    /* The name comes from the host, and becomes part of a path here. */
    if (*arch == '\0' || arch[strspn(arch, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0') {
        mon_error_set(err, "its `uname -m` printed \"%s\", which names no architecture", arch);
        return NULL;
    }
    pthread_mutex_lock(&bundles->mutex);
    struct deploy_bundle *bundle = bundles->loaded;
    while (bundle != NULL && strcmp(bundle->arch, arch) != 0)
        bundle = bundle->next;
    if (bundle == NULL) {
        bundle = mon_calloc(1, sizeof(*bundle));
        bundle->arch = mon_strdup(arch);
        bundle->next = bundles->loaded;
        if (load(bundles, bundle, err)) {
            bundles->loaded = bundle;
        } else {
            free_bundle(bundle);
            bundle = NULL;
        }
    }
    pthread_mutex_unlock(&bundles->mutex);
    return bundle;
}

struct deploy_bundles *deploy_bundles_create(const char *folder, const char *agent)
{
    struct deploy_bundles *bundles = mon_calloc(1, sizeof(*bundles));
    bundles->folder = folder;
    bundles->agent = agent;
    pthread_mutex_init(&bundles->mutex, NULL);
    return bundles;
}

void deploy_bundles_destroy(struct deploy_bundles *bundles)
{
    while (bundles->loaded != NULL) {
        struct deploy_bundle *bundle = bundles->loaded;
        bundles->loaded = bundle->next;
        free_bundle(bundle);
    }
    pthread_mutex_destroy(&bundles->mutex);
    free(bundles);
}
