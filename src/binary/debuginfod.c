#include "binary/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#include "binary/build_id.h"

struct client;
typedef int progress_function(struct client *client, long done, long total);
typedef int find_function(struct client *client, const unsigned char *id, int size, char **path);

struct debuginfod {
    const struct observer *observer;
    atomic_bool is_stopped, has_complained;
    struct client *(*begin)(void);
    void (*end)(struct client *client);
    void (*set_progress)(struct client *client, progress_function *progress);
    find_function *find[2]; /* by download_kind */
};

static _Thread_local struct debuginfod *downloading;

struct usp_error *debuginfod_load(const struct observer *observer, struct debuginfod **debuginfod)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !servers[0])
        return error_new(USP_ERROR_USAGE, "--debuginfod needs a server; put its address in "
                                          "DEBUGINFOD_URLS (sudo drops it without -E)");
    /* Never unloaded: the TLS libraries below it do not survive that. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
    AUTO_FREE struct debuginfod *loaded = calloc(1, sizeof(*loaded));
    TRY_ALLOC(loaded);
    if (!library || !(loaded->begin = dlsym(library, "debuginfod_begin")) ||
        !(loaded->end = dlsym(library, "debuginfod_end")) ||
        !(loaded->set_progress = dlsym(library, "debuginfod_set_progressfn")) ||
        !(loaded->find[DOWNLOAD_EXECUTABLE] = dlsym(library, "debuginfod_find_executable")) ||
        !(loaded->find[DOWNLOAD_DEBUG_FILE] = dlsym(library, "debuginfod_find_debuginfo")))
        return error_new(USP_ERROR_UNSUPPORTED, "--debuginfod needs libdebuginfod.so.1; install "
                                                "it (libdebuginfod1 on Debian)");
    loaded->observer = observer;
    *debuginfod = TAKE(loaded);
    return NULL;
}

void debuginfod_unload(struct debuginfod *debuginfod)
{
    free(debuginfod);
}

void debuginfod_stop(struct debuginfod *debuginfod)
{
    if (debuginfod)
        debuginfod->is_stopped = true;
}

static int should_stop(__attribute__((unused)) struct client *client,
                       __attribute__((unused)) long done, __attribute__((unused)) long total)
{
    return downloading->is_stopped;
}

void debuginfod_try(struct debuginfod *debuginfod, enum download_kind kind,
                    struct file_search *search)
{
    const struct build_id *id = search->proof.build_id;
    if (!debuginfod || debuginfod->is_stopped || !id || !id->size || file_search_is_over(search))
        return;
    struct client *client = debuginfod->begin();
    if (!client) {
        search->failure = error_memory();
        return;
    }
    downloading = debuginfod;
    debuginfod->set_progress(client, should_stop);
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int fd = debuginfod->find[kind](client, id->bytes, id->size, &path);
    debuginfod->end(client);
    if (fd >= 0)
        file_search_try(search, own_search_root, "%s", path);
    else if (fd != -ENOENT && !debuginfod->is_stopped &&
             !atomic_exchange(&debuginfod->has_complained, true))
        observer_notice(debuginfod->observer, "debuginfod failed for %s: %s; check DEBUGINFOD_URLS",
                        build_id_format(id).text, strerror(-fd));
}
