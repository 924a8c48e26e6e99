#include "symbols/plt.h"

#include "base/address_order.h"
#include "base/text.h"
#include "binary/lazy_section.h"

#define ENTRY_SIZE 16
#define SHORT_ENTRY_SIZE 8

/* A word of the global offset table that the dynamic linker fills with a function's address. */
struct plt_slot {
    uint64_t address;
    uint64_t resolver; /* of an IFUNC, if there is no symbol */
    uint32_t symbol;
};

static struct usp_error *add_slots(struct plt *plt, const struct elf_file *file, const char *name)
{
    AUTO(lazy_section) *section = NULL;
    TRY(lazy_section_open(file, elf_file_section(file, name), &section));
    for (struct cursor in = lazy_section_at(section, 0, UINT64_MAX); cursor_left(&in);) {
        uint64_t address = cursor_u64(&in), info = cursor_u64(&in), addend = cursor_u64(&in);
        uint32_t type = ELF64_R_TYPE(info);
        if (!strcmp(name, ".rela.plt"))
            TRY_ALLOC(vector_push(&plt->lazy_slots, address));
        if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_IRELATIVE)
            TRY_ALLOC(
                vector_push(&plt->slots, (struct plt_slot){address, addend, ELF64_R_SYM(info)}));
    }
    return NULL;
}

static struct usp_error *load(struct plt *plt, const struct elf_file *file)
{
    plt->is_loaded = true;
    TRY(elf_symbols_open(file, SHT_DYNSYM, &plt->imports));
    TRY(add_slots(plt, file, ".rela.plt"));
    TRY(add_slots(plt, file, ".rela.dyn"));
    TRY_ALLOC(sort_by_address(&plt->slots));
    return NULL;
}

static bool skip(struct cursor *code, const char *opcode)
{
    size_t size = strlen(opcode);
    return cursor_left(code) >= size && !memcmp(code->data + code->position, opcode, size) &&
           cursor_take(code, size);
}

/* The address of the slot that an entry jumps through, or 0. Each linker has its own dialect. */
static uint64_t decode(const struct plt *plt, struct cursor code, uint64_t address)
{
    skip(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (skip(&code, "\x68")) {       /* push: the lazy half of an entry in .plt.sec */
        uint32_t index = cursor_u32(&code);
        return index < plt->lazy_slots.count ? plt->lazy_slots.items[index] : 0;
    }
    if (skip(&code, "\x41\xbb")) /* mov to r11d */
        cursor_u32(&code);
    skip(&code, "\xf2");          /* bnd */
    if (!skip(&code, "\xff\x25")) /* jmp through memory */
        return 0;
    int32_t distance = (int32_t)cursor_u32(&code);
    return code.failed ? 0 : address + code.position + distance;
}

static const char *target_of(struct plt *plt, struct symbol_index *symbols, uint64_t slot_address)
{
    size_t after = count_up_to(&plt->slots, slot_address);
    const struct plt_slot *slot = after ? &plt->slots.items[after - 1] : NULL;
    if (!slot || slot->address != slot_address)
        return NULL;
    struct symbol_match match;
    if (!slot->symbol)
        return symbol_index_find_ifunc(symbols, slot->resolver, &match) ? match.name : NULL;
    struct elf_symbol import = {.name = ""};
    if (plt->imports)
        elf_symbols_get_name(plt->imports, slot->symbol, &import);
    return import.name[0] ? import.name : NULL;
}

const Elf64_Shdr *plt_section_at(const struct elf_file *file, uint64_t address)
{
    size_t count;
    const Elf64_Shdr *sections = elf_file_sections(file, &count);
    for (size_t i = 0; i < count; i++) {
        if (!(sections[i].sh_flags & SHF_EXECINSTR) ||
            address - sections[i].sh_addr >= sections[i].sh_size)
            continue;
        const char *name = elf_file_section_name(file, &sections[i]);
        return starts_with(name, ".plt") || !strcmp(name, ".iplt") ? &sections[i] : NULL;
    }
    return NULL;
}

struct usp_error *plt_find(struct plt *plt, const struct elf_file *file,
                           struct symbol_index *symbols, uint64_t address, struct plt_entry *entry)
{
    *entry = (struct plt_entry){0};
    const Elf64_Shdr *table = plt_section_at(file, address);
    if (!table || elf_file_header(file)->e_machine != EM_X86_64 || !elf_file_is_64_bit(file))
        return NULL;
    if (!plt->is_loaded)
        TRY(load(plt, file));
    uint8_t code[ENTRY_SIZE] = {0};
    uint64_t offset = (address - table->sh_addr) & -ENTRY_SIZE, skipped = 0;
    uint64_t size = MIN(ENTRY_SIZE, table->sh_size - offset);
    TRY(elf_file_read_into(file, table->sh_offset + offset, size, code));
    /* A bare jump and a two-byte nop make a short entry. */
    if (!memcmp(code, "\xff\x25", 2) && !memcmp(code + 6, "\x66\x90", 2)) {
        skipped = (address - table->sh_addr) & SHORT_ENTRY_SIZE;
        size = SHORT_ENTRY_SIZE;
    }
    entry->start = table->sh_addr + offset + skipped;
    entry->end = entry->start + size;
    entry->target =
        target_of(plt, symbols, decode(plt, cursor_over(code + skipped, size), entry->start));
    return NULL;
}

void plt_free(struct plt *plt)
{
    elf_symbols_free(plt->imports);
    vector_free(&plt->slots);
    vector_free(&plt->lazy_slots);
}
