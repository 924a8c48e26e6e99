#include "symbols/dwarf/related.h"

#include <limits.h>

#include "binary/forgive.h"

#define SHARED_FOLDER "/usr/lib/debug/.dwz/"
#define INDEX_HEADER_SIZE 16
#define MAX_INDEX_COLUMNS 16

struct path {
    char text[PATH_MAX];
};

static const char *leaf_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* `name` as seen from the folder that holds the file `anchor`. */
static struct path path_beside(const char *anchor, const char *name)
{
    struct path path;
    int length = name[0] == '/' ? 0 : (int)(leaf_of(anchor) - anchor);
    snprintf(path.text, sizeof(path.text), "%.*s%s", length, anchor, name);
    return path;
}

static const char *binary_path(const struct related_files *related)
{
    return binary_set_info(related->binaries, related->binary)->path;
}

static void tell_of_missing(struct related_files *related, const char *name)
{
    if (!related->has_told_of_missing)
        observer_notice(binary_set_options(related->binaries)->observer,
                        "%s lacks some inlined functions: its debug information goes on in %s, "
                        "which is missing or from another build",
                        binary_path(related), name);
    related->has_told_of_missing = true;
}

/* `id` may be NULL. */
static struct usp_error *open_dwarf(struct related_files *related, const char *path,
                                    const struct build_id *id, bool is_split,
                                    struct dwarf_file **file)
{
    AUTO(elf_file) *elf = NULL;
    TRY(binary_set_open_related(related->binaries, related->binary, path, id, &elf));
    return elf ? dwarf_file_open(elf, is_split, file) : NULL;
}

struct supplement_link {
    struct path path;
    struct build_id id;
    bool is_standard; /* then `id` is in the other file's .debug_sup, and not its build ID */
};

/* The path stays "" if there is no link. */
static struct usp_error *read_link(const struct elf_file *elf, struct supplement_link *link)
{
    const Elf64_Shdr *gnu = elf_file_section(elf, ".gnu_debugaltlink");
    AUTO(lazy_section) *section = NULL;
    TRY(forgive(lazy_section_open(elf, gnu ?: elf_file_section(elf, ".debug_sup"), &section)));
    struct cursor in = lazy_section_at(section, 0, 2 * PATH_MAX);
    cursor_take(&in, gnu ? 0 : 3); /* a version, and which of the two files this is */
    const char *name = cursor_string(&in);
    uint64_t size = gnu ? cursor_left(&in) : cursor_varint(&in);
    const uint8_t *id = cursor_take(&in, size);
    *link = (struct supplement_link){.is_standard = !gnu};
    if (!id || !size || size > BUILD_ID_MAX_SIZE)
        return NULL;
    memcpy(link->id.bytes, id, link->id.size = size);
    snprintf(link->path.text, sizeof(link->path.text), "%s", name);
    return NULL;
}

static struct usp_error *try_supplement(struct related_files *related,
                                        const struct supplement_link *link, const char *path,
                                        struct dwarf_file **supplement)
{
    AUTO(dwarf_file) *found = NULL;
    struct supplement_link back = *link;
    if (*supplement)
        return NULL;
    TRY(open_dwarf(related, path, link->is_standard ? NULL : &link->id, false, &found));
    if (found && link->is_standard)
        TRY(read_link(found->elf, &back));
    if (!memcmp(&back.id, &link->id, sizeof(back.id)))
        *supplement = TAKE(found);
    return NULL;
}

struct usp_error *related_open_supplement(struct related_files *related, struct dwarf_file *file)
{
    struct supplement_link link;
    TRY(read_link(file->elf, &link));
    const char *name = link.path.text;
    if (!name[0] || !related->binaries)
        return NULL;
    TRY(try_supplement(related, &link, path_beside(elf_file_name(file->elf), name).text,
                       &file->supplement));
    /* A relative name counts from where the debug file is, not from a link that led to it. */
    TRY(try_supplement(related, &link, path_beside(SHARED_FOLDER, leaf_of(name)).text,
                       &file->supplement));
    AUTO(elf_file) *fetched = NULL;
    if (!file->supplement && !link.is_standard)
        TRY(binary_set_fetch_debug(related->binaries, &link.id, &fetched));
    if (fetched)
        TRY(dwarf_file_open(fetched, false, &file->supplement));
    if (!file->supplement)
        tell_of_missing(related, name);
    return NULL;
}

/* The number of a unit's row in a package's hash table, from 1; or 0. */
static uint32_t find_row(struct cursor index, uint64_t slots, uint64_t id)
{
    for (uint64_t slot = id, tries = 0; tries < slots; tries++, slot += id >> 32 | 1) {
        slot &= slots - 1;
        cursor_seek(&index, INDEX_HEADER_SIZE + 8 * slot);
        uint64_t found = cursor_u64(&index);
        cursor_seek(&index, INDEX_HEADER_SIZE + 8 * slots + 4 * slot);
        uint32_t row = cursor_u32(&index);
        if (!row || found == id)
            return row;
    }
    return 0;
}

static bool find_in_package(struct dwarf_file *package, const struct unit *skeleton,
                            struct unit_place *place)
{
    struct cursor index = lazy_section_at(package->sections[DEBUG_CU_INDEX], 0, UINT64_MAX);
    cursor_u32(&index); /* the version */
    uint64_t columns = cursor_u32(&index), rows = cursor_u32(&index), slots = cursor_u32(&index);
    uint64_t row = slots <= index.size ? find_row(index, slots, skeleton->dwo_id) : 0;
    if (!row || row > rows || columns > MAX_INDEX_COLUMNS)
        return false;
    struct cursor kinds = index;
    cursor_seek(&kinds, INDEX_HEADER_SIZE + 12 * slots);
    cursor_seek(&index, INDEX_HEADER_SIZE + 12 * slots + 4 * columns * row);
    while (columns--) {
        uint32_t kind = cursor_u32(&kinds), offset = cursor_u32(&index);
        if (kind == DW_SECT_INFO)
            place->info = offset;
        else if (kind == DW_SECT_ABBREV)
            place->abbrev = offset;
        else if (kind == DW_SECT_STR_OFFSETS)
            place->str_offsets = offset;
        else if (kind == DW_SECT_RNGLISTS && skeleton->format.version >= 5)
            place->rnglists = offset;
    }
    return !index.failed;
}

static struct usp_error *try_package(struct related_files *related, const struct unit *skeleton,
                                     const struct unit **unit)
{
    if (!related->has_sought_package) {
        struct path path;
        related->has_sought_package = true;
        snprintf(path.text, sizeof(path.text), "%s.dwp", binary_path(related));
        TRY(open_dwarf(related, path.text, NULL, true, &related->package));
    }
    struct unit_place place = {0};
    if (related->package && find_in_package(related->package, skeleton, &place))
        TRY(unit_open(related->package, place, skeleton, unit));
    return NULL;
}

static struct usp_error *try_own_file(struct related_files *related, const struct unit *skeleton,
                                      const char *path, struct dwarf_file **own_file,
                                      const struct unit **unit)
{
    AUTO(dwarf_file) *file = NULL;
    if (!*unit)
        TRY(open_dwarf(related, path, NULL, true, &file));
    for (uint64_t start = 0, end;
         file && (end = dwarf_table_end(file->sections[DEBUG_INFO], start)); start = end) {
        const struct unit *candidate;
        TRY(unit_open(file, (struct unit_place){start}, skeleton, &candidate));
        if (candidate && candidate->dwo_id == skeleton->dwo_id) {
            *unit = candidate;
            *own_file = TAKE(file);
        }
    }
    return NULL;
}

struct usp_error *related_open_split(struct related_files *related, const struct unit *skeleton,
                                     struct dwarf_file **own_file, const struct unit **unit)
{
    const char *name = unit_string(skeleton, entry_get(&skeleton->root, AT_DWO_NAME));
    const char *folder = unit_string(skeleton, entry_get(&skeleton->root, AT_COMP_DIR));
    *unit = NULL;
    if (!name || !related->binaries)
        return NULL;
    struct path anchor;
    snprintf(anchor.text, sizeof(anchor.text), "%s/", folder ?: "");
    TRY(try_package(related, skeleton, unit));
    TRY(try_own_file(related, skeleton, path_beside(anchor.text, name).text, own_file, unit));
    TRY(try_own_file(related, skeleton, path_beside(binary_path(related), leaf_of(name)).text,
                     own_file, unit));
    if (!*unit)
        tell_of_missing(related, name);
    return NULL;
}

void related_files_free(struct related_files *related)
{
    dwarf_file_free(TAKE(related->package));
}
