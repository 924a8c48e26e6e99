/* Decides which mappings are one binary, and numbers the binaries. */
#include <errno.h>
#include <sys/resource.h>
#include <xxhash.h>

#include "base/text.h"
#include "base/thread.h"
#include "binary/binary_store.h"
#include "binary/forgive.h"
#include "binary/live_file.h"
#include "binary/own_kernel.h"
#include "binary/safe_open.h"

#define MAX_OPEN_BINARIES 1024
#define DELETED_MARK " (deleted)"

static size_t choose_open_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return MAX(MIN(limit.rlim_cur / 4, MAX_OPEN_BINARIES), 4);
}

struct usp_error *binary_set_new(const struct binary_set_options *options, struct binary_set **set)
{
    AUTO(binary_set) *made = malloc(sizeof(*made));
    TRY_ALLOC(made);
    *made = (struct binary_set){
        .options = *options,
        .symfs.fd = -1,
        .is_from_here = options->is_live || options->is_this_machine,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .open_limit = choose_open_limit(),
    };
    roots_init(&made->roots);
    if (options->symfs) {
        TRY_ALLOC(made->options.symfs = arena_strdup(&made->storage, options->symfs));
        made->symfs = (struct search_root){open_root(options->symfs), made->options.symfs};
        if (made->symfs.fd < 0)
            return error_system(errno, "cannot use %s for --symfs", options->symfs);
    }
    if (options->use_debuginfod)
        TRY(debuginfod_load(options->observer, &made->debuginfod));
    *set = TAKE(made);
    return NULL;
}

void binary_set_free(struct binary_set *set)
{
    if (!set)
        return;
    vector_each(binary, &set->open_binaries)
        elf_file_release((*binary)->file);
    auto_close(&set->symfs.fd);
    debuginfod_unload(set->debuginfod);
    roots_free(&set->roots);
    vector_free(&set->open_binaries);
    vector_free(&set->binaries);
    map_free(&set->by_key);
    map_free(&set->jit_by_pid);
    intern_free(&set->texts);
    arena_free(&set->storage);
    free(set);
}

const struct binary_set_options *binary_set_options(const struct binary_set *set)
{
    return &set->options;
}

bool binary_set_is_from_here(const struct binary_set *set)
{
    return set->is_from_here;
}

const struct binary_info *binary_set_info(struct binary_set *set, uint32_t id)
{
    HOLD(&set->lock);
    return id && id <= set->binaries.count ? set->binaries.items[id - 1]->info : NULL;
}

static struct usp_error *describe(struct binary_set *set, struct binary *binary, uint32_t id,
                                  const struct binary_info *like)
{
    struct binary_info *info = arena_copy(&set->storage, like, sizeof(*like));
    TRY_ALLOC(info && (info->path = intern_copy(&set->texts, like->path ?: "")));
    info->id = id;
    binary->info = info;
    return NULL;
}

static struct usp_error *add_binary(struct binary_set *set, const struct binary_info *like,
                                    struct binary **added)
{
    struct binary *binary = arena_alloc(&set->storage, sizeof(*binary));
    TRY_ALLOC(binary);
    TRY(describe(set, binary, set->binaries.count + 1, like));
    TRY_ALLOC(vector_push(&set->binaries, binary));
    *added = binary;
    return NULL;
}

/* Completes a description from the file itself. */
static void learn_from(struct binary_info *info, const struct elf_file *file)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);
    if (elf_file_build_id(file)->size)
        info->build_id = *elf_file_build_id(file);
    for (size_t i = count; i--;)
        if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_X))
            info->address_delta = (int64_t)(segments[i].p_vaddr - segments[i].p_offset);
}

static struct usp_error *note_outcome(struct binary_set *set, struct binary *binary,
                                      struct file_search *search)
{
    if (search->file)
        return binary_keep_file(set, binary, search);
    binary->is_malformed = search->failure != NULL;
    if (search->refused[0] && !binary->refused)
        TRY_ALLOC(binary->refused = intern_copy(
                      &set->texts, set->options.is_live ? binary->info->path : search->refused));
    return forgive(TAKE(search->failure));
}

struct usp_error *binary_set_add(struct binary_set *set, const struct binary_info *like,
                                 const struct binary_info **info)
{
    CLEANUP(file_search_free) struct file_search search = {.proof = {&like->build_id}};
    struct binary_info described = *like;
    if (like->kind == BINARY_FILE || like->kind == BINARY_VDSO)
        search_for_recorded_binary(set, &search, like, OWN_ROOT_KEY);
    if (like->kind == BINARY_KERNEL && set->options.is_live && !like->build_id.size)
        described.build_id = own_kernel_build_id();
    if (search.file && like->build_id.size)
        learn_from(&described, search.file);
    HOLD(&set->lock);
    struct binary *binary;
    TRY(add_binary(set, &described, &binary));
    *info = binary->info;
    return note_outcome(set, binary, &search);
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                           "[heap]", "[stack",    "[anon"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (starts_with(path, prefixes[i]))
            return true;
    /* perf gives anonymous code the name of the map that would describe it. */
    return !path[0] || (starts_with(path, "/tmp/perf-") && ends_with(path, ".map"));
}

static struct usp_error *map_jit(struct binary_set *set, const struct mapped_file *mapped,
                                 struct mapped_binary *result)
{
    HOLD(&set->lock);
    struct binary *binary = map_get_pointer(&set->jit_by_pid, (uint32_t)mapped->pid);
    bool is_new = !binary;
    if (is_new) {
        TRY(add_binary(set, &(struct binary_info){.kind = BINARY_JIT, .path = "[jit]"}, &binary));
        TRY_ALLOC(map_put_pointer(&set->jit_by_pid, (uint32_t)mapped->pid, binary));
    }
    *result = (struct mapped_binary){binary->info, mapped->start, is_new};
    return NULL;
}

void binary_set_end_process(struct binary_set *set, int32_t pid)
{
    HOLD(&set->lock);
    map_remove(&set->jit_by_pid, (uint32_t)pid);
}

uint32_t binary_set_jit_of(struct binary_set *set, int32_t pid)
{
    HOLD(&set->lock);
    const struct binary *binary = map_get_pointer(&set->jit_by_pid, (uint32_t)pid);
    return binary ? binary->info->id : 0;
}

static uint64_t key_of(const char *path, const void *identity, size_t size)
{
    return XXH3_64bits_withSeed(identity, size, XXH3_64bits(path, strlen(path)));
}

static uint64_t key_of_id(const struct binary_info *info)
{
    return key_of(info->path, info->build_id.bytes, info->build_id.size);
}

static uint64_t key_of_mapping(const struct binary_info *info, const struct mapped_file *mapped)
{
    uint64_t numbers[] = {mapped->device, mapped->inode, mapped->inode_generation};
    return info->build_id.size ? key_of_id(info) : key_of(info->path, numbers, sizeof(numbers));
}

/* Whether a mapping with the binary's key is that binary, with nothing more to be learned. */
static bool is_settled(const struct binary_set *set, const struct binary *binary,
                       const struct binary_info *wanted)
{
    if (!set->options.is_live || wanted->kind == BINARY_VDSO || wanted->path[0] != '/')
        return true;
    if (!binary->file)
        return wanted->build_id.size && binary->was_found && !binary->is_irreplaceable;
    /* An inode that is held open cannot be reused, but it can be rewritten. */
    return elf_file_is_unchanged(binary->file);
}

/* A time by which the file must have been written, in ns since 1970, or 0. */
static uint64_t wall_time_of(const struct binary_set *set, const struct mapped_file *mapped)
{
    if (!set->options.is_live)
        return set->options.recorded_at;
    uint64_t now = clock_now(); /* read first, so that a pause makes the result later */
    if (!mapped->time || mapped->time > now)
        return 0;
    return clock_read(CLOCK_REALTIME) - (now - mapped->time);
}

static uint64_t search_for_mapped(struct binary_set *set, struct file_search *search,
                                  const struct binary_info *wanted,
                                  const struct mapped_file *mapped)
{
    search->proof.build_id = &wanted->build_id;
    search->proof.mapped = set->is_from_here ? mapped : NULL;
    search->proof.written_by = wall_time_of(set, mapped);
    if (wanted->kind == BINARY_JIT)
        return OWN_ROOT_KEY;
    if (!set->options.is_live || wanted->kind == BINARY_VDSO) {
        search_for_recorded_binary(set, search, wanted, OWN_ROOT_KEY);
    } else if (wanted->path[0] == '/') {
        search->name = wanted->path;
        return search_for_live_file(search, &set->roots, mapped, wanted->path);
    }
    return OWN_ROOT_KEY;
}

/* The known binary that the outcome of a search amounts to, or NULL. */
static struct binary *recognise(const struct binary_set *set, uint64_t key,
                                const struct binary_info *found, const struct elf_file *file)
{
    if (found->build_id.size)
        return map_get_pointer(&set->by_key, key_of_id(found));
    struct binary *binary = map_get_pointer(&set->by_key, key);
    if (!binary || binary->was_found != (file != NULL))
        return NULL;
    bool is_same =
        !file || !memcmp(&binary->version, elf_file_version(file), sizeof(binary->version));
    return is_same ? binary : NULL;
}

static struct usp_error *map_file(struct binary_set *set, const struct binary_info *wanted,
                                  const struct mapped_file *mapped, struct mapped_binary *result)
{
    uint64_t key = key_of_mapping(wanted, mapped);
    {
        HOLD(&set->lock);
        struct binary *known = map_get_pointer(&set->by_key, key);
        if (known && is_settled(set, known, wanted)) {
            known->last_use = ++set->uses;
            result->info = known->info;
            return NULL;
        }
    }
    CLEANUP(file_search_free) struct file_search search = {0};
    uint64_t root = search_for_mapped(set, &search, wanted, mapped);
    struct binary_info found = *wanted;
    if (search.file) {
        learn_from(&found, search.file);
    } else if (!wanted->build_id.size && starts_with(wanted->path, "/memfd:")) {
        TRY(forgive(TAKE(search.failure)));
        return map_jit(set, mapped, result);
    }

    HOLD(&set->lock);
    struct binary *binary = recognise(set, key, &found, search.file);
    result->is_new = !binary || (search.file && !binary->was_found);
    if (!binary)
        TRY(add_binary(set, &found, &binary));
    else if (result->is_new)
        TRY(describe(set, binary, binary->info->id, &found));
    if (search.file || result->is_new)
        binary->root = root;
    TRY_ALLOC(map_put_pointer(&set->by_key, key, binary));
    if (found.build_id.size)
        TRY_ALLOC(map_put_pointer(&set->by_key, key_of_id(&found), binary));
    result->info = binary->info;
    return note_outcome(set, binary, &search);
}

struct usp_error *binary_set_map(struct binary_set *set, const struct mapped_file *mapped,
                                 struct mapped_binary *binary)
{
    const char *given = mapped->path ?: "";
    if (is_anonymous(given))
        return map_jit(set, mapped, binary);
    char path[PATH_MAX];
    size_t length = strlen(given) - (ends_with(given, DELETED_MARK) ? strlen(DELETED_MARK) : 0);
    *(char *)mempcpy(path, given, MIN(length, sizeof(path) - 1)) = '\0';

    struct binary_info wanted = {.kind = BINARY_FILE, .path = path, .build_id = mapped->build_id};
    *binary = (struct mapped_binary){.offset = mapped->file_offset};
    if (starts_with(path, "[vdso")) {
        wanted.kind = BINARY_VDSO;
        binary->offset = 0;
        /* A 32-bit process has another image under the same name. */
        if (set->is_from_here && mapped->end <= 1ULL << 32 && !wanted.build_id.size)
            wanted.path = "[vdso32]";
    } else if (!strcmp(path, UPROBES_PATH)) {
        wanted.kind = BINARY_JIT;
        binary->offset = mapped->start;
    }
    return map_file(set, &wanted, mapped, binary);
}
