#include "events/functions.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>

#include "base/suggestions.h"
#include "base/text.h"
#include "binary/binary_set.h"
#include "binary/elf_symbols.h"
#include "binary/forgive.h"
#include "symbols/demangle.h"

#define MAX_CORE_SIZE 1024

struct match {
    uint64_t address, size;
    bool is_old_version;
};

struct search {
    const struct probed_file *file;
    struct elf_file *debug_file; /* or NULL */
    const char *typed;
    bool (*test)(const char *typed, const char *name);
    bool demangles;
    VECTOR(struct match) matches;
    struct suggestions suggestions;
    name_list *names;
    struct buffer plain, demangled;
};

static void search_free(struct search *search)
{
    if (search->debug_file)
        elf_file_release(search->debug_file);
    vector_free(&search->matches);
    buffer_free(&search->plain);
    buffer_free(&search->demangled);
}

static struct usp_error *open_debug_file(struct search *search)
{
    AUTO(binary_set) *set = NULL;
    TRY(binary_set_new(&(struct binary_set_options){.is_live = true}, &set));
    struct binary_info like = {.path = search->file->path,
                               .build_id = *elf_file_build_id(search->file->elf)};
    const struct binary_info *info;
    TRY(binary_set_add(set, &like, &info));
    return forgive(binary_set_open_debug(set, info->id, &search->debug_file));
}

static struct usp_error *visit_all(struct search *search, elf_symbol_visitor *visit)
{
    TRY(elf_visit_functions(search->file->elf, visit, search));
    if (search->debug_file)
        TRY(elf_visit_functions(search->debug_file, visit, search));
    TRY(buffer_check(&search->plain));
    return buffer_check(&search->demangled);
}

/* These are reached from the function itself, or are no entry at all. */
static bool is_split_off(const char *name)
{
    return strstr(name, ".part.") || strstr(name, ".cold.") || ends_with(name, ".cold");
}

/* A compiler's specialised copy of a function takes calls in its stead, so it has its name. */
static const char *name_of(struct search *search, const struct elf_symbol *symbol)
{
    static const char *const marks[] = {".constprop.", ".isra.",   ".lto_priv.",
                                        ".llvm.",      ".__uniq.", ".localalias"};
    const char *name = symbol->name;
    size_t length = strlen(name);
    for (size_t i = 0; strchr(name, '.') && i < ARRAY_SIZE(marks); i++)
        if (strstr(name, marks[i]))
            length = MIN(length, (size_t)(strstr(name, marks[i]) - name));
    search->plain.size = search->demangled.size = 0;
    buffer_put(&search->plain, name, length);
    name = buffer_text(&search->plain);
    return search->demangles ? demangle(name, &search->demangled) : name;
}

/*
 * An IFUNC symbol is the code that picks an implementation. If this process has the same library,
 * its loader has made that choice for this processor already.
 */
static struct usp_error *resolve_indirect(const struct search *search, const char *name,
                                          struct match *match)
{
    void *library = dlopen(search->file->path, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *loaded = NULL, *owner = NULL;
    Dl_info place;
    void *code = library ? dlsym(library, name) : NULL;
    bool is_resolved = code && dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0 &&
                       dladdr1(code, &place, (void **)&owner, RTLD_DL_LINKMAP) && owner == loaded;
    if (is_resolved)
        *match = (struct match){.address = (uintptr_t)code - loaded->l_addr};
    if (library)
        dlclose(library);
    if (is_resolved)
        return NULL;
    return error_new(USP_ERROR_UNSUPPORTED,
                     "%s is an indirect function, chosen when the program starts; probe the "
                     "implementation that a profile shows",
                     name);
}

static bool is_same(const char *typed, const char *name)
{
    return !strcmp(typed, name);
}

/* False if it is too long. */
static bool copy_core(const char *name, char core[MAX_CORE_SIZE])
{
    size_t length;
    const char *start = name_core(name, &length);
    return snprintf(core, MAX_CORE_SIZE, "%.*s", (int)length, start) < MAX_CORE_SIZE;
}

static bool fits_pattern(const char *pattern, const char *name)
{
    char core[MAX_CORE_SIZE];
    return fnmatch(pattern, name, 0) == 0 ||
           (copy_core(name, core) && fnmatch(pattern, core, 0) == 0);
}

static struct usp_error *collect_match(void *context, const struct elf_symbol *symbol)
{
    struct search *search = context;
    if (!is_same(search->typed, symbol->name) &&
        (is_split_off(symbol->name) || !search->test(search->typed, name_of(search, symbol))))
        return NULL;
    /* An assembler's label may lie inside a function, so it has to be asked for by name. */
    if (search->test == fits_pattern && symbol->type != STT_FUNC)
        return NULL;
    struct match match = {symbol->address, symbol->size, symbol->is_old_version};
    if (symbol->type == STT_GNU_IFUNC)
        TRY(resolve_indirect(search, symbol->name, &match));
    TRY_ALLOC(vector_push(&search->matches, match));
    return NULL;
}

static struct usp_error *offer_name(void *context, const struct elf_symbol *symbol)
{
    struct search *search = context;
    char core[MAX_CORE_SIZE];
    if (!is_split_off(symbol->name) && copy_core(name_of(search, symbol), core))
        suggestions_offer(&search->suggestions, core);
    return NULL;
}

static struct usp_error *refuse_name(struct search *search)
{
    search->suggestions.typed = search->typed;
    TRY(visit_all(search, offer_name));
    CLEANUP(buffer_free) struct buffer hint = {0};
    bool is_stripped = !search->debug_file && !elf_file_section(search->file->elf, ".symtab");
    if (is_stripped)
        buffer_put_text(&hint, "; it is stripped, so install its debug symbols or give an offset");
    suggestions_put(&search->suggestions, &hint);
    if (!hint.size)
        buffer_printf(&hint, "; it may be inlined or in a library, see unspool list uprobe:%s",
                      search->file->path);
    return error_new(USP_ERROR_NOT_FOUND, "%s has no function '%s'%s", search->file->path,
                     search->typed, buffer_text(&hint));
}

static int compare_matches(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(b->size, a->size);
}

/* An old version of a function often calls the new one, which would count a call twice. */
static struct usp_error *keep_places(struct search *search, function_list *found)
{
    bool has_current = false;
    vector_each(match, &search->matches)
        has_current |= !match->is_old_version;
    vector_sort(&search->matches, compare_matches);
    vector_each(match, &search->matches) {
        struct function_place place = {.size = match->size};
        if ((has_current && match->is_old_version) ||
            !elf_file_offset_of(search->file->elf, match->address, &place.offset))
            continue;
        if (!found->count || vector_last(found)->offset != place.offset)
            TRY_ALLOC(vector_push(found, place));
    }
    return NULL;
}

struct usp_error *functions_find(const struct probed_file *file, const char *typed,
                                 function_list *found)
{
    CLEANUP(search_free) struct search search = {.file = file, .typed = typed, .test = is_same};
    TRY(open_debug_file(&search));
    /* Demangling all of a large program takes seconds, so the plain names go first. */
    TRY(visit_all(&search, collect_match));
    search.demangles = true;
    search.test = name_matches;
    if (!search.matches.count)
        TRY(visit_all(&search, collect_match));
    search.test = fits_pattern;
    if (!search.matches.count && strpbrk(typed, "*?"))
        TRY(visit_all(&search, collect_match));
    TRY(keep_places(&search, found));
    return found->count ? NULL : refuse_name(&search);
}

static struct usp_error *collect_name(void *context, const struct elf_symbol *symbol)
{
    struct search *search = context;
    if (is_split_off(symbol->name))
        return NULL;
    const char *name = name_of(search, symbol);
    return name_list_add(search->names, name, strlen(name));
}

struct usp_error *functions_name_all(const struct probed_file *file, name_list *names)
{
    CLEANUP(search_free) struct search search = {.file = file, .demangles = true, .names = names};
    TRY(open_debug_file(&search));
    TRY(visit_all(&search, collect_name));
    name_list_sort(names);
    return NULL;
}
