#include "binary/debug_search.h"

#include "binary/forgive.h"

#define DEBUG_FOLDER "/usr/lib/debug"

static const char *leaf_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool has_build_id(const struct file_search *search)
{
    return search->proof.build_id && search->proof.build_id->size;
}

void search_for_binary(struct file_search *search, const struct search_places *places,
                       const char *path)
{
    for (size_t i = 0; i < places->root_count && path[0] == '/'; i++)
        file_search_try(search, places->roots[i], "%s", path);
    if (!has_build_id(search))
        return;
    if (places->symfs) {
        file_search_try(search, *places->symfs, "/%s", leaf_of(path));
        file_search_try_id(search, *places->symfs, "", "");
        file_search_try_id(search, *places->symfs, "", "/elf");
    }
    if (places->use_perf_cache) {
        file_search_try_perf_cache(search, path[0] == '/' ? "/elf" : "/vdso");
        file_search_try_perf_cache(search, "");
    }
}

static void try_build_id_folders(struct file_search *search, const struct search_places *places)
{
    for (size_t i = 0; i < places->root_count; i++)
        file_search_try_id(search, places->roots[i], DEBUG_FOLDER, ".debug");
    if (places->symfs)
        file_search_try_id(search, *places->symfs, "", ".debug");
    /* The host may have what a container lacks. */
    file_search_try_id(search, own_search_root, DEBUG_FOLDER, ".debug");
}

/* Tries a file called NAME + SUFFIX in the places that go with the binary's folder. */
static void try_beside(struct file_search *search, const struct search_places *places,
                       const char *path, const char *name, const char *suffix)
{
    int length = (int)(leaf_of(path) - path);
    for (size_t i = 0; i < places->root_count && path[0] == '/'; i++) {
        struct search_root root = places->roots[i];
        if (strcmp(name, leaf_of(path)) != 0 || suffix[0])
            file_search_try(search, root, "%.*s%s%s", length, path, name, suffix);
        file_search_try(search, root, "%.*s.debug/%s%s", length, path, name, suffix);
        file_search_try(search, root, DEBUG_FOLDER "%.*s%s%s", length, path, name, suffix);
    }
    if (places->symfs)
        file_search_try(search, *places->symfs, "/%s%s", name, suffix);
}

static void try_debug_link(struct file_search *search, const struct search_places *places,
                           const char *path, const struct elf_file *binary)
{
    const Elf64_Shdr *section = elf_file_section(binary, ".gnu_debuglink");
    CLEANUP(buffer_free) struct buffer link = {0};
    if (!section || section->sh_size > PATH_MAX || file_search_is_over(search))
        return;
    search->failure = forgive(elf_file_read(binary, section->sh_offset, section->sh_size, &link));
    struct cursor in = elf_file_cursor(binary, buffer_bytes(&link));
    const char *name = cursor_string(&in);
    cursor_take(&in, -in.position & 3);
    uint32_t checksum = cursor_u32(&in);
    if (in.failed)
        return;
    search->proof.checksum = &checksum;
    try_beside(search, places, path, leaf_of(name), "");
    search->proof.checksum = NULL;
}

void search_for_debug_file(struct file_search *search, const struct search_places *places,
                           const struct binary_info *info, const struct elf_file *binary)
{
    search->needs_debug_sections = true;
    try_build_id_folders(search, places);
    if (binary)
        try_debug_link(search, places, info->path, binary);
    if (!has_build_id(search))
        return;
    try_beside(search, places, info->path, leaf_of(info->path), ".debug");
    try_beside(search, places, info->path, leaf_of(info->path), "");
    if (places->use_perf_cache)
        file_search_try_perf_cache(search, "/debug");
}

void search_for_related_file(struct file_search *search, const struct search_places *places,
                             const char *path)
{
    for (size_t i = 0; i < places->root_count; i++)
        file_search_try(search, places->roots[i], "%s", path);
    if (places->symfs)
        file_search_try(search, *places->symfs, "/%s", leaf_of(path));
    try_build_id_folders(search, places);
}
