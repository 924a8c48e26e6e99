/* The files behind a set's binaries: a bounded number stay open, and the rest are found again. */
#include "base/thread.h"
#include "binary/binary_store.h"
#include "binary/build_id.h"
#include "binary/forgive.h"
#include "binary/vdso.h"

static struct binary *least_needed(struct binary_set *set, size_t *index)
{
    struct binary *best = set->open_binaries.items[ *index = 0];
    for (size_t i = 1; i < set->open_binaries.count; i++) {
        struct binary *other = set->open_binaries.items[i];
        if (other->is_irreplaceable == best->is_irreplaceable ? other->last_use < best->last_use
                                                              : best->is_irreplaceable)
            best = set->open_binaries.items[ *index = i];
    }
    return best;
}

/* Closes one file, and gives its place in the list. Those that can be opened again go first. */
static size_t close_one(struct binary_set *set)
{
    for (;;) {
        size_t index;
        struct binary *binary = least_needed(set, &index);
        struct stat status;
        if (binary->is_irreplaceable || (!stat(binary->info->path, &status) &&
                                         file_version_matches(&binary->version, &status))) {
            elf_file_release(TAKE(binary->file));
            return index;
        }
        binary->is_irreplaceable = true;
    }
}

struct usp_error *binary_keep_file(struct binary_set *set, struct binary *binary,
                                   struct file_search *search)
{
    if (binary->file)
        elf_file_release(binary->file);
    else if (set->open_binaries.count < set->open_limit)
        TRY_ALLOC(vector_push(&set->open_binaries, binary));
    else
        set->open_binaries.items[close_one(set)] = binary;
    binary->file = TAKE(search->file);
    binary->version = *elf_file_version(binary->file);
    binary->last_use = ++set->uses;
    binary->was_found = true;
    binary->is_irreplaceable = false;
    return NULL;
}

/* `container` receives a descriptor that the caller closes. */
static struct search_places places_for(struct binary_set *set, uint64_t root, int *container)
{
    struct search_places places = {.use_perf_cache = !set->options.is_live};
    if (set->symfs.fd >= 0)
        places.roots[places.root_count++] = *(places.symfs = &set->symfs);
    if (root == OWN_ROOT_KEY)
        places.roots[places.root_count++] = own_search_root;
    else if ((*container = roots_open(&set->roots, root)) >= 0)
        places.roots[places.root_count++] = (struct search_root){*container, ""};
    return places;
}

static void try_own_vdso(struct binary_set *set, struct file_search *search,
                         const struct binary_info *info)
{
    AUTO(elf_file) *vdso = NULL;
    search->failure = forgive(vdso_open(&vdso));
    if (vdso && (info->build_id.size ? build_id_matches(&info->build_id, elf_file_build_id(vdso))
                                     : set->is_from_here && !strcmp(info->path, "[vdso]")))
        search->file = TAKE(vdso);
}

void search_for_recorded_binary(struct binary_set *set, struct file_search *search,
                                const struct binary_info *info, uint64_t root)
{
    AUTO_CLOSE int container = -1;
    struct search_places places = places_for(set, root, &container);
    if (info->kind == BINARY_VDSO)
        try_own_vdso(set, search, info);
    if (info->build_id.size || search->proof.version || search->proof.mapped)
        search_for_binary(search, &places, info->path);
    /* With nothing to check it against, only a file that the user pointed to will do. */
    if (!info->build_id.size && !search->proof.version && places.symfs && !set->options.is_live) {
        search->proof = (struct file_proof){0};
        file_search_try(search, set->symfs, "%s", info->path);
    }
}

/* A copy to work with while the lock is not held; it has its own reference to the file. */
static struct binary snapshot(struct binary_set *set, uint32_t id)
{
    HOLD(&set->lock);
    if (!id || id > set->binaries.count)
        return (struct binary){0};
    struct binary *binary = set->binaries.items[id - 1];
    binary->last_use = ++set->uses;
    if (binary->file)
        elf_file_retain(binary->file);
    return *binary;
}

static void release_snapshot(struct binary *binary)
{
    elf_file_release(binary->file);
}

static struct usp_error *explain_absence(const struct binary *binary)
{
    const char *path = binary->info->path;
    if (binary->is_malformed)
        return error_new(USP_ERROR_FORMAT, "%s is not a well-formed ELF file", path);
    if (binary->was_found)
        return error_new(USP_ERROR_NOT_FOUND, "%s was changed or removed while in use", path);
    if (binary->refused)
        return error_new(USP_ERROR_NOT_FOUND, "%s is not the file that was mapped%s",
                         binary->refused,
                         binary->info->build_id.size ? ": its build ID differs" : "");
    return error_new(USP_ERROR_NOT_FOUND, "%s was not found%s", path,
                     binary->info->build_id.size ? "" : ", and no build ID tells it from others");
}

struct usp_error *binary_set_open(struct binary_set *set, uint32_t id, struct elf_file **file)
{
    CLEANUP(release_snapshot) struct binary binary = snapshot(set, id);
    if (!binary.info || (binary.info->kind != BINARY_FILE && binary.info->kind != BINARY_VDSO))
        return error_new(USP_ERROR_NOT_FOUND, "binary %u has no file", id);
    if (binary.file && elf_file_is_unchanged(binary.file)) {
        *file = TAKE(binary.file);
        return NULL;
    }
    CLEANUP(file_search_free)
    struct file_search search = {
        .proof = {.build_id = &binary.info->build_id, .version = &binary.version},
    };
    if (binary.was_found)
        search_for_recorded_binary(set, &search, binary.info, binary.root);
    if (!set->options.is_live)
        debuginfod_try(set->debuginfod, DOWNLOAD_EXECUTABLE, &search);
    TRY(forgive(TAKE(search.failure)));
    if (!search.file)
        return explain_absence(&binary);
    AUTO(elf_file) *found = elf_file_retain(search.file);
    HOLD(&set->lock);
    TRY(binary_keep_file(set, set->binaries.items[id - 1], &search));
    *file = TAKE(found);
    return NULL;
}

/* Says, once, that a file in the right place belongs to another build. */
static struct usp_error *finish_search(struct binary_set *set, struct file_search *search,
                                       struct elf_file **file)
{
    TRY(forgive(file_search_take(search, file)));
    if (*file || !search->refused[0])
        return NULL;
    char message[sizeof(search->refused) + 160];
    const struct build_id *id = search->proof.build_id;
    snprintf(message, sizeof(message), "not using %s: its %s%s", search->refused,
             id && id->size ? "build ID is not " : "checksum is not the one in .gnu_debuglink",
             id ? build_id_format(id).text : "");
    {
        HOLD(&set->lock);
        size_t known = set->texts.keys.count;
        TRY_ALLOC(intern_copy(&set->texts, message));
        if (known == set->texts.keys.count)
            return NULL;
    }
    observer_notice(set->options.observer, "%s", message);
    return NULL;
}

struct usp_error *binary_set_open_debug(struct binary_set *set, uint32_t id, struct elf_file **file)
{
    CLEANUP(release_snapshot) struct binary binary = snapshot(set, id);
    *file = NULL;
    if (!binary.info)
        return NULL;
    if (!binary.file && binary.was_found)
        TRY(forgive(binary_set_open(set, id, &binary.file)));
    AUTO_CLOSE int container = -1;
    struct search_places places = places_for(set, binary.root, &container);
    CLEANUP(file_search_free) struct file_search search = {.proof = {&binary.info->build_id}};
    search_for_debug_file(&search, &places, binary.info, binary.file);
    return finish_search(set, &search, file);
}

struct usp_error *binary_set_open_related(struct binary_set *set, uint32_t id, const char *path,
                                          const struct build_id *build_id, struct elf_file **file)
{
    CLEANUP(release_snapshot) struct binary binary = snapshot(set, id);
    AUTO_CLOSE int container = -1;
    struct search_places places = places_for(set, binary.root, &container);
    CLEANUP(file_search_free) struct file_search search = {.proof = {build_id}};
    search_for_related_file(&search, &places, path);
    return finish_search(set, &search, file);
}

struct usp_error *binary_set_fetch_debug(struct binary_set *set, const struct build_id *build_id,
                                         struct elf_file **file)
{
    CLEANUP(file_search_free) struct file_search search = {.proof = {build_id}};
    debuginfod_try(set->debuginfod, DOWNLOAD_DEBUG_FILE, &search);
    return finish_search(set, &search, file);
}

void binary_set_stop_fetching(struct binary_set *set)
{
    debuginfod_stop(set->debuginfod);
}
