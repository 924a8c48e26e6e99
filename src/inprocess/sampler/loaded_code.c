#include "inprocess/sampler/loaded_code.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <link.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "binary/build_id.h"
#include "inprocess/sampler/own_memory.h"
#include "unwind/cfi_program.h"
#include "unwind/trampolines.h"

struct segments {
    const Elf64_Phdr *items;
    size_t count;
    uint64_t bias;
};

/* Where makecontext has a fiber return to. Its CFI is that of any leaf function. */
static atomic_uint_least64_t fiber_entry;

static void never_run(void)
{
}

bool loaded_code_prepare(void)
{
    uint64_t stack[64];
    ucontext_t fiber = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof(stack)}};
    makecontext(&fiber, never_run, 0);
    fiber_entry = *(const uint64_t *)fiber.uc_mcontext.gregs[REG_RSP];
    return object_at((uint64_t)never_run, false).link_map != NULL;
}

struct object_identity object_at(uint64_t address, bool may_be_stray)
{
#if __GLIBC_PREREQ(2, 35)
    struct dl_find_object found;
    uint8_t byte;
    /* dlclose unmaps an object before it takes it off the list. */
    if (!_dl_find_object((void *)address, &found) &&
        (!may_be_stray || peek(&byte, (uint64_t)found.dlfo_map_start, 1)))
        return (struct object_identity){(uint64_t)found.dlfo_map_start,
                                        (uint64_t)found.dlfo_map_end, (uint64_t)found.dlfo_eh_frame,
                                        found.dlfo_link_map};
#else
    (void)address, (void)may_be_stray;
#endif
    return (struct object_identity){0};
}

static uint64_t fingerprint_of(const struct loaded_code *code)
{
    uint64_t fingerprint = 0;
    if (code->fingerprint_address)
        memcpy(&fingerprint, (const void *)code->fingerprint_address, sizeof(fingerprint));
    else if (code->object.link_map)
        for (const char *letter = code->object.link_map->l_name; *letter; letter++)
            fingerprint = fingerprint * 257 + (uint8_t)*letter;
    return fingerprint;
}

bool loaded_code_is_in(const struct loaded_code *code, const struct object_identity *object)
{
    return code->object.start == object->start && code->object.end == object->end &&
           code->object.eh_frame_header == object->eh_frame_header &&
           code->object.link_map == object->link_map && code->fingerprint == fingerprint_of(code);
}

static bool is_main_program(const struct object_identity *object)
{
    return !object->link_map->l_name[0];
}

static struct segments segments_of(const struct object_identity *object)
{
    uint64_t bias = object->link_map->l_addr;
    if (is_main_program(object))
        return (struct segments){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM), bias};
    Elf64_Ehdr header;
    uint8_t last;
    if (!peek(&header, object->start, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return (struct segments){0};
    uint64_t first = object->start + header.e_phoff, size = header.e_phnum * sizeof(Elf64_Phdr);
    if (first % _Alignof(Elf64_Phdr) || size > OWN_PAGE_SIZE || !peek(&last, first, 1) ||
        !peek(&last, first + size - 1, 1))
        return (struct segments){0};
    return (struct segments){(const Elf64_Phdr *)first, header.e_phnum, bias};
}

static const Elf64_Phdr *segment_at(const struct segments *segments, uint64_t address,
                                    uint32_t flag)
{
    for (const Elf64_Phdr *each = segments->items; each != segments->items + segments->count;
         each++)
        if (each->p_type == PT_LOAD && (each->p_flags & flag) &&
            address - segments->bias - each->p_vaddr < each->p_filesz)
            return each;
    return NULL;
}

/* From `address` to the end of its readable segment; empty if it has none. */
static struct bytes rest_of_segment(const struct segments *segments, uint64_t address)
{
    const Elf64_Phdr *segment = segment_at(segments, address, PF_R);
    uint64_t end = segment ? segments->bias + segment->p_vaddr + segment->p_filesz : address;
    return (struct bytes){(const uint8_t *)address, end - address};
}

static void find_build_id(const struct segments *segments, struct loaded_code *code,
                          struct build_id *id)
{
    *id = (struct build_id){0};
    for (size_t i = 0; i < segments->count; i++) {
        const Elf64_Phdr *note = &segments->items[i];
        if (note->p_type != PT_NOTE)
            continue;
        struct bytes rest = rest_of_segment(segments, segments->bias + note->p_vaddr);
        struct cursor notes = cursor_over(rest.data, MIN(rest.size, note->p_filesz));
        if (!build_id_from_notes(&notes, note->p_align, id))
            continue;
        /* Only the first page is sure to be readable in whatever is loaded here next. */
        uint64_t end = (uint64_t)notes.data + notes.position;
        if (id->size >= sizeof(uint64_t) && end - code->object.start <= OWN_PAGE_SIZE)
            code->fingerprint_address = end - sizeof(uint64_t);
        return;
    }
}

/* Reading the list of mappings is slow, so a full path and a build ID are taken on trust. */
static void find_path(const struct object_identity *object, struct maps_reader *reader,
                      struct region_message *description)
{
    const char *name = object->link_map->l_name;
    bool is_executable, is_vdso = object->start == getauxval(AT_SYSINFO_EHDR);
    bool is_plain = name[0] == '/' && strncmp(name, "/proc/", 6) != 0 &&
                    strncmp(name, "/dev/", 5) != 0 && description->build_id.size;
    if (!is_vdso && !is_plain &&
        find_own_mapping(reader, object->start, description, &is_executable) &&
        description->path[0])
        return;
    if (is_vdso)
        name = "[vdso]";
    else if (is_main_program(object))
        name = (const char *)getauxval(AT_EXECFN) ?: "";
    description->device = description->inode = 0;
    *(char *)mempcpy(description->path, name, strnlen(name, sizeof(description->path) - 1)) = '\0';
}

bool loaded_code_describe(const struct object_identity *object, uint64_t address,
                          struct maps_reader *reader, struct loaded_code *code,
                          struct region_message *description)
{
    struct segments segments = segments_of(object);
    const Elf64_Phdr *text = segments.count ? segment_at(&segments, address, PF_X) : NULL;
    if (!text)
        return false;
    uint64_t start = segments.bias + text->p_vaddr;
    *code = (struct loaded_code){start, start + text->p_filesz, *object};
    bool is_c_library = fiber_entry - code->start < text->p_filesz;
    code->is_permanent = is_c_library || is_main_program(object);
    const Elf64_Phdr *cfi = segment_at(&segments, object->eh_frame_header, PF_R);
    if (object->eh_frame_header && cfi)
        code->cfi_segment = rest_of_segment(&segments, segments.bias + cfi->p_vaddr);
    find_build_id(&segments, code, &description->build_id);
    code->fingerprint = fingerprint_of(code);
    find_path(object, reader, description);
    /* As the kernel has it. */
    description->start = code->start & -OWN_PAGE_SIZE;
    description->end = (code->end + OWN_PAGE_SIZE - 1) & -OWN_PAGE_SIZE;
    description->file_offset = text->p_offset & -OWN_PAGE_SIZE;
    return true;
}

/* The address of the last FDE that starts at or before `address`, or 0. */
static uint64_t search_header(const struct loaded_code *code, uint64_t address)
{
    uint64_t base = (uint64_t)code->cfi_segment.data, header = code->object.eh_frame_header;
    struct cursor cursor = cursor_over(code->cfi_segment.data, code->cfi_segment.size);
    cursor_seek(&cursor, header - base);
    uint8_t version = cursor_u8(&cursor), pointer_encoding = cursor_u8(&cursor);
    uint8_t count_encoding = cursor_u8(&cursor), table_encoding = cursor_u8(&cursor);
    cfi_read_pointer(&cursor, pointer_encoding, base);
    uint64_t low = 0, high = cfi_read_pointer(&cursor, count_encoding, base), found = 0;
    int32_t pair[2]; /* of the code and its FDE, from the header */
    if (cursor.failed || version != 1 || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        high > cursor_left(&cursor) / sizeof(pair))
        return 0;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        memcpy(pair, cursor.data + cursor.position + middle * sizeof(pair), sizeof(pair));
        if (header + pair[0] > address) {
            high = middle;
            continue;
        }
        found = header + pair[1];
        low = middle + 1;
    }
    return found;
}

/* glibc leaves the test, two branches and a return after clone's system call without CFI. */
static bool is_just_after_clone(uint64_t address)
{
    enum {
        BEFORE = 9,
        AFTER = 16
    };
    uint8_t code[BEFORE + AFTER];
    if (!peek(code, address - BEFORE, sizeof(code)))
        return false;
    for (size_t at = 2; at <= BEFORE; at++)
        if (code[at - 2] == 0x0f && code[at - 1] == 0x05 &&
            tests_clone_result((struct bytes){code + at, sizeof(code) - at}))
            return true;
    return false;
}

struct rule loaded_code_rule(const struct loaded_code *code, uint64_t address,
                             struct general_rule *general)
{
    uint64_t fiber = atomic_load_explicit(&fiber_entry, memory_order_relaxed);
    if (address == fiber - 1)
        return (struct rule){.kind = RULE_FIBER_ENTRY};
    uint64_t found = search_header(code, address);
    if (!found)
        return (struct rule){.kind = RULE_NONE};
    const struct cfi_section section = {
        .contents = {(uint8_t *)code->cfi_segment.data, code->cfi_segment.size},
        .address = (uint64_t)code->cfi_segment.data,
    };
    struct cfi_common common;
    struct cfi_entry entry = {0};
    if (!cfi_read_entry(&section, found - section.address, &common, &entry))
        return (struct rule){STACK_MALFORMED_BINARY, RULE_STOP};
    if (entry.address == fiber && address - fiber < entry.size)
        return (struct rule){.kind = RULE_OUTERMOST};
    struct rule rule = cfi_rule_at(&section, &common, &entry, address, general);
    if (rule.kind == RULE_NONE && is_just_after_clone(address))
        return (struct rule){WORD_SIZE, RULE_AFTER_CLONE, REGISTER_SP};
    return rule;
}
