#include "events/probe.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/quantity.h"
#include "base/suggestions.h"
#include "base/text.h"
#include "events/functions.h"
#include "events/probed_file.h"
#include "events/usdt.h"

static const struct probe_kind {
    const char *prefix, *operands;
    enum event_source source;
    bool is_return, is_usdt;
} probe_kinds[] = {
    {"uprobe:", "PATH:FUNCTION", SOURCE_UPROBE},
    {"uretprobe:", "PATH:FUNCTION", SOURCE_UPROBE, .is_return = true},
    {"usdt:", "PATH:PROVIDER:NAME", SOURCE_UPROBE, .is_usdt = true},
    {"kprobe:", "FUNCTION", SOURCE_KPROBE},
    {"kretprobe:", "FUNCTION", SOURCE_KPROBE, .is_return = true},
};

static const struct probe_kind *kind_of(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(probe_kinds); i++)
        if (starts_with(text, probe_kinds[i].prefix))
            return &probe_kinds[i];
    return NULL;
}

bool is_probe(const char *text)
{
    return kind_of(text) != NULL;
}

size_t probe_length(const char *text)
{
    const struct probe_kind *kind = kind_of(text);
    const char *at = text + strlen(kind->prefix);
    if (kind->source == SOURCE_UPROBE)
        at += strcspn(at, ":");
    while (*at && *at != ',')
        at += name_token_length(at);
    return at - text;
}

/* Cuts "+16" or "+0x10" off the end; "operator+" has no digit after it. */
static struct usp_error *take_offset(const struct event_spec *spec, char *function,
                                     uint64_t *offset)
{
    char *plus = strrchr(function, '+');
    *offset = 0;
    if (!plus || !isdigit((unsigned char)plus[1]))
        return NULL;
    *plus = '\0';
    TRY(parse_count(plus + 1, offset));
    if (*offset && spec->is_return)
        return error_new(USP_ERROR_USAGE, "a return probe takes no offset; name only the function");
    return NULL;
}

static struct usp_error *refuse_form(const struct probe_kind *kind)
{
    return error_new(USP_ERROR_USAGE, "write it as %s%s", kind->prefix, kind->operands);
}

static struct usp_error *parse_kernel_place(struct event_spec *spec, const struct probe_kind *kind,
                                            const char *text)
{
    struct event_site site = {0};
    TRY_ALLOC(spec->probed = strdup(text));
    TRY(take_offset(spec, spec->probed, &site.offset));
    if (!*spec->probed)
        return refuse_form(kind);
    spec->is_function_entry = !site.offset;
    TRY_ALLOC(vector_push(&spec->sites, site));
    return NULL;
}

static bool is_code_offset(const struct elf_file *file, uint64_t offset)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_X) &&
            offset >= segments[i].p_offset && offset - segments[i].p_offset < segments[i].p_filesz)
            return true;
    return false;
}

static struct usp_error *add_file_site(struct event_spec *spec, const struct elf_file *file,
                                       struct event_site site)
{
    if (!is_code_offset(file, site.offset))
        return error_new(USP_ERROR_USAGE,
                         "%s has no code at file offset %#" PRIx64 "; see objdump -dF",
                         spec->probed, site.offset);
    if (spec->sites.count == MAX_PROBE_SITES)
        return error_new(USP_ERROR_LIMIT, "it has more than %d places; give a narrower name",
                         MAX_PROBE_SITES);
    TRY_ALLOC(vector_push(&spec->sites, site));
    return NULL;
}

static struct usp_error *add_function_sites(struct event_spec *spec, struct probed_file *file,
                                            const char *text)
{
    AUTO_FREE char *name = strdup(text);
    TRY_ALLOC(name);
    uint64_t offset;
    TRY(take_offset(spec, name, &offset));
    CLEANUP(vector_free) function_list functions = {0};
    TRY(functions_find(file, name, &functions));
    if (offset && functions.count > 1)
        return error_new(USP_ERROR_USAGE,
                         "%zu functions have that name, so an offset is ambiguous; add the "
                         "parameters or give a file offset",
                         functions.count);
    vector_each(function, &functions) {
        if (offset && offset >= function->size)
            return error_new(USP_ERROR_USAGE, "%s has only %" PRIu64 " bytes", name,
                             function->size);
        TRY(add_file_site(spec, file->elf, (struct event_site){function->offset + offset}));
    }
    spec->is_function_entry = !offset;
    return NULL;
}

static struct usp_error *add_usdt_sites(struct event_spec *spec, const struct probed_file *file,
                                        const char *text)
{
    CLEANUP(usdt_list_free) struct usdt_list list = {0};
    TRY(usdt_list_read(&list, file->elf));
    struct suggestions suggestions = {.typed = text};
    vector_each(probe, &list.probes) {
        suggestions_offer(&suggestions, probe->name);
        if (strcmp(text, probe->name) != 0 && strcmp(text, strchr(probe->name, ':') + 1) != 0)
            continue;
        if (probe->semaphore > UINT32_MAX)
            return error_new(USP_ERROR_LIMIT, "the kernel cannot reach a semaphore beyond 4 GiB");
        TRY(add_file_site(spec, file->elf, (struct event_site){probe->offset, probe->semaphore}));
    }
    if (spec->sites.count)
        return NULL;
    if (!list.probes.count)
        return error_new(USP_ERROR_NOT_FOUND, "%s has no USDT probes; use uprobe: on a function",
                         file->path);
    CLEANUP(buffer_free) struct buffer hint = {0};
    suggestions_put(&suggestions, &hint);
    if (!hint.size)
        buffer_printf(&hint, "; see unspool list usdt:%s", file->path);
    return error_new(USP_ERROR_NOT_FOUND, "%s has no such probe%s", file->path, buffer_text(&hint));
}

static struct usp_error *parse_user_place(struct event_spec *spec, const struct probe_kind *kind,
                                          const char *text)
{
    if (!strchr(text, ':') || *text == ':')
        return refuse_form(kind);
    CLEANUP(probed_file_close) struct probed_file file = {0};
    const char *place;
    TRY(probed_file_open(&file, text, &place));
    if (!*place)
        return refuse_form(kind);
    TRY_ALLOC(spec->probed = strdup(file.path));
    if (kind->is_usdt)
        return add_usdt_sites(spec, &file, place);
    if (spec->is_return && elf_file_section(file.elf, ".go.buildinfo"))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "a return probe can crash a Go program, whose stacks move; use uprobe:");
    if (!starts_with(place, "0x"))
        return add_function_sites(spec, &file, place);
    struct event_site site = {0};
    TRY(parse_count(place, &site.offset));
    return add_file_site(spec, file.elf, site);
}

struct usp_error *probe_parse(struct event_spec *spec, const struct pmu_list *pmus)
{
    const struct probe_kind *kind = kind_of(spec->name);
    bool is_kernel = kind->source == SOURCE_KPROBE;
    const struct pmu *pmu = pmu_list_find(pmus, is_kernel ? "kprobe" : "uprobe");
    if (!pmu)
        return error_new(USP_ERROR_UNSUPPORTED, "this kernel has no %s",
                         is_kernel ? "kprobes (CONFIG_KPROBE_EVENTS); look for a tracepoint with "
                                     "unspool list tracepoint"
                                   : "uprobes; they need CONFIG_UPROBE_EVENTS");
    spec->kind = EVENT_PROBE;
    spec->source = kind->source;
    spec->is_return = kind->is_return;
    spec->attr.type = pmu->type;
    bool found;
    TRY(pmu_set_field(pmu, "retprobe", kind->is_return, &spec->attr, &found));
    if (kind->is_return && !found)
        return error_new(USP_ERROR_UNSUPPORTED, "this kernel has no return probes");
    const char *operands = spec->name + strlen(kind->prefix);
    return is_kernel ? parse_kernel_place(spec, kind, operands)
                     : parse_user_place(spec, kind, operands);
}
