#include "events/usdt.h"

#include "base/cursor.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

static uint64_t take_address(struct cursor *note, const struct elf_file *file)
{
    bool is_narrow = elf_file_header(file)->e_ident[EI_CLASS] == ELFCLASS32;
    return is_narrow ? cursor_u32(note) : cursor_u64(note);
}

static struct usp_error *add_probe(struct usdt_list *list, const struct elf_file *file,
                                   struct cursor *note)
{
    uint64_t address = take_address(note, file);
    uint64_t linked_base = take_address(note, file);
    uint64_t semaphore = take_address(note, file);
    const char *provider = cursor_string(note);
    const char *name = cursor_string(note);
    /* Tools that move a binary after linking leave the notes alone; this section shows how far. */
    const Elf64_Shdr *base = elf_file_section(file, ".stapsdt.base");
    uint64_t moved = base && linked_base ? base->sh_addr - linked_base : 0;
    struct usdt_probe probe = {0};
    /* The note of a function that the linker dropped stays, with no address. */
    if (note->failed || !address || !elf_file_offset_of(file, address + moved, &probe.offset) ||
        (semaphore && !elf_file_offset_of(file, semaphore + moved, &probe.semaphore)))
        return NULL;
    TRY_ALLOC(vector_reserve(&list->probes, list->probes.count + 1));
    TRY_ALLOC(asprintf(&probe.name, "%s:%s", provider, name) >= 0);
    list->probes.items[list->probes.count++] = probe;
    return NULL;
}

static int compare_probes(const void *left, const void *right)
{
    const struct usdt_probe *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : COMPARE(a->offset, b->offset);
}

/* Identical code folding leaves several notes for one site, which must not count twice. */
static void drop_repeats(struct usdt_list *list)
{
    size_t kept = 0;
    vector_each(probe, &list->probes) {
        if (kept && !compare_probes(probe, &list->probes.items[kept - 1]))
            free(probe->name);
        else
            list->probes.items[kept++] = *probe;
    }
    list->probes.count = kept;
}

static struct cursor take_padded(struct cursor *notes, uint32_t size)
{
    struct cursor part = cursor_slice(notes, size);
    cursor_take(notes, MIN(-size % 4, cursor_left(notes)));
    return part;
}

struct usp_error *usdt_list_read(struct usdt_list *list, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".note.stapsdt");
    CLEANUP(buffer_free) struct buffer contents = {0};
    if (section)
        TRY(elf_file_read_section(file, section, &contents));
    struct cursor notes = cursor_over(contents.data, contents.size);
    while (cursor_left(&notes)) {
        uint32_t owner_size = cursor_u32(&notes);
        uint32_t size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        struct cursor owner = take_padded(&notes, owner_size);
        struct cursor note = take_padded(&notes, size);
        if (type == NOTE_TYPE && !strcmp(cursor_string(&owner), NOTE_OWNER))
            TRY(add_probe(list, file, &note));
    }
    vector_sort(&list->probes, compare_probes);
    drop_repeats(list);
    return NULL;
}

void usdt_list_free(struct usdt_list *list)
{
    vector_each(probe, &list->probes)
        free(probe->name);
    vector_free(&list->probes);
}
