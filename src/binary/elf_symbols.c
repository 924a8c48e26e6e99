#include "binary/elf_symbols.h"

#include "binary/lazy_section.h"

#define MAX_SYMBOLS (1U << 26)
#define MAX_DYNAMIC_SIZE (1 << 20)
#define VERSION_HIDDEN 0x8000

struct elf_symbols {
    const struct elf_file *file;
    struct lazy_section *entries, *names, *versions;
    const Elf64_Shdr *sections;
    size_t section_count, entry_size;
    uint32_t count;
    bool is_dynamic;
    struct buffer unversioned;
};

static struct usp_error *open_from_sections(struct elf_symbols *symbols, uint32_t type)
{
    for (size_t i = 0; i < symbols->section_count; i++) {
        const Elf64_Shdr *section = &symbols->sections[i];
        if (section->sh_type == type && !symbols->entries &&
            section->sh_link < symbols->section_count) {
            TRY(lazy_section_open(symbols->file, section, &symbols->entries));
            TRY(lazy_section_open(symbols->file, &symbols->sections[section->sh_link],
                                  &symbols->names));
        } else if (section->sh_type == SHT_GNU_versym && symbols->is_dynamic &&
                   !symbols->versions) {
            TRY(lazy_section_open(symbols->file, section, &symbols->versions));
        }
    }
    return NULL;
}

/* Only the hash table knows how many dynamic symbols there are: its last chain ends with them. */
static uint32_t count_by_gnu_hash(const struct elf_file *file, struct lazy_section *table)
{
    struct cursor header = lazy_section_at(table, 0, 16);
    uint64_t bucket_count = cursor_u32(&header), first = cursor_u32(&header), last = 0;
    uint64_t buckets = 16 + (uint64_t)cursor_u32(&header) * (elf_file_is_64_bit(file) ? 8 : 4);
    for (struct cursor in = lazy_section_at(table, buckets, bucket_count * 4); cursor_left(&in);) {
        uint32_t start = cursor_u32(&in);
        last = MAX(last, start);
    }
    for (; last >= first && last < MAX_SYMBOLS; last++) {
        struct cursor in = lazy_section_at(table, buckets + (bucket_count + last - first) * 4, 4);
        if ((cursor_u32(&in) & 1) || in.failed)
            return last + 1;
    }
    return 0;
}

/* At most `size` bytes; `*lazy` stays NULL if nothing is loaded at the address. */
static struct usp_error *open_at(const struct elf_file *file, uint64_t address, uint64_t size,
                                 struct lazy_section **lazy)
{
    uint64_t offset;
    if (!address || !elf_file_offset_of(file, address, &offset) || offset > elf_file_size(file))
        return NULL;
    return lazy_section_open_range(file, offset, MIN(size, elf_file_size(file) - offset), lazy);
}

static struct usp_error *open_from_segment(struct elf_symbols *symbols, const Elf64_Phdr *segment)
{
    const struct elf_file *file = symbols->file;
    CLEANUP(buffer_free) struct buffer raw = {0};
    TRY(elf_file_read(file, segment->p_offset, MIN(segment->p_filesz, MAX_DYNAMIC_SIZE), &raw));
    uint64_t values[DT_STRSZ + 1] = {0}, gnu_hash = 0, versions = 0, tag;
    for (struct cursor in = elf_file_cursor(file, buffer_bytes(&raw));
         (tag = elf_file_word(file, &in));) {
        uint64_t value = elf_file_word(file, &in);
        if (tag < ARRAY_SIZE(values))
            values[tag] = value;
        gnu_hash = tag == DT_GNU_HASH ? value : gnu_hash;
        versions = tag == DT_VERSYM ? value : versions;
    }
    AUTO(lazy_section) *hash = NULL;
    TRY(open_at(file, gnu_hash ?: values[DT_HASH], 8ULL * MAX_SYMBOLS, &hash));
    struct cursor chain_count = lazy_section_at(hash, 4, 4);
    uint64_t count = gnu_hash ? count_by_gnu_hash(file, hash) : cursor_u32(&chain_count);
    TRY(open_at(file, values[DT_SYMTAB], count * symbols->entry_size, &symbols->entries));
    TRY(open_at(file, values[DT_STRTAB], values[DT_STRSZ], &symbols->names));
    return open_at(file, versions, count * 2, &symbols->versions);
}

struct usp_error *elf_symbols_open(const struct elf_file *file, uint32_t type,
                                   struct elf_symbols **symbols)
{
    *symbols = NULL;
    AUTO(elf_symbols) *opened = calloc(1, sizeof(*opened));
    TRY_ALLOC(opened);
    opened->file = file;
    opened->is_dynamic = type == SHT_DYNSYM;
    opened->entry_size = elf_file_is_64_bit(file) ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    opened->sections = elf_file_sections(file, &opened->section_count);
    TRY(open_from_sections(opened, type));
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);
    for (size_t i = 0; i < count && opened->is_dynamic && !opened->section_count; i++) {
        if (segments[i].p_type == PT_DYNAMIC) {
            TRY(open_from_segment(opened, &segments[i]));
            break;
        }
    }
    opened->count = MIN(lazy_section_size(opened->entries) / opened->entry_size, MAX_SYMBOLS);
    if (opened->count)
        *symbols = TAKE(opened);
    return NULL;
}

void elf_symbols_free(struct elf_symbols *symbols)
{
    if (!symbols)
        return;
    lazy_section_free(symbols->entries);
    lazy_section_free(symbols->names);
    lazy_section_free(symbols->versions);
    buffer_free(&symbols->unversioned);
    free(symbols);
}

uint32_t elf_symbols_count(const struct elf_symbols *symbols)
{
    return symbols ? symbols->count : 0;
}

size_t elf_symbols_memory(const struct elf_symbols *symbols)
{
    return symbols ? lazy_section_memory(symbols->entries) + lazy_section_memory(symbols->names)
                   : 0;
}

static Elf64_Sym read_entry(struct elf_symbols *symbols, uint32_t index)
{
    struct cursor in =
        lazy_section_at(symbols->entries, index * symbols->entry_size, symbols->entry_size);
    Elf64_Sym entry = {.st_name = cursor_u32(&in)};
    if (symbols->entry_size == sizeof(Elf32_Sym)) {
        entry.st_value = cursor_u32(&in);
        entry.st_size = cursor_u32(&in);
    }
    entry.st_info = cursor_u8(&in);
    entry.st_other = cursor_u8(&in);
    entry.st_shndx = cursor_u16(&in);
    if (symbols->entry_size == sizeof(Elf64_Sym)) {
        entry.st_value = cursor_u64(&in);
        entry.st_size = cursor_u64(&in);
    }
    return entry;
}

bool elf_symbols_get(struct elf_symbols *symbols, uint32_t index, struct elf_symbol *symbol)
{
    Elf64_Sym entry = read_entry(symbols, index);
    uint8_t type = ELF64_ST_TYPE(entry.st_info);
    if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS || !entry.st_name)
        return false;
    const Elf64_Shdr *section = entry.st_shndx < MIN(symbols->section_count, SHN_LORESERVE)
                                    ? &symbols->sections[entry.st_shndx]
                                    : NULL;
    bool is_label = type == STT_NOTYPE && section && (section->sh_flags & SHF_EXECINSTR);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && !is_label)
        return false;
    bool has_mode_bit = elf_file_header(symbols->file)->e_machine == EM_ARM;
    *symbol = (struct elf_symbol){
        .address = entry.st_value & ~(uint64_t)has_mode_bit,
        .size = entry.st_size,
        .section_end = section ? section->sh_addr + section->sh_size : UINT64_MAX,
        .type = type,
        .binding = ELF64_ST_BIND(entry.st_info),
        .is_dynamic = symbols->is_dynamic,
    };
    return true;
}

void elf_symbols_get_name(struct elf_symbols *symbols, uint32_t index, struct elf_symbol *symbol)
{
    const char *name = lazy_section_string(symbols->names, read_entry(symbols, index).st_name);
    struct cursor version = lazy_section_at(symbols->versions, index * 2ULL, 2);
    symbol->name = name ?: "";
    symbol->is_old_version = cursor_u16(&version) & VERSION_HIDDEN;
    const char *at = strchr(symbol->name, '@');
    if (!at)
        return;
    symbol->is_old_version = at[1] != '@';
    symbols->unversioned.size = 0;
    buffer_put(&symbols->unversioned, symbol->name, at - symbol->name);
    const char *shorter = buffer_text(&symbols->unversioned);
    if (shorter[0])
        symbol->name = shorter;
}

static struct usp_error *visit_table(const struct elf_file *file, uint32_t type,
                                     elf_symbol_visitor *visit, void *context)
{
    AUTO(elf_symbols) *symbols = NULL;
    TRY(elf_symbols_open(file, type, &symbols));
    for (uint32_t i = 0; i < elf_symbols_count(symbols); i++) {
        struct elf_symbol symbol;
        if (!elf_symbols_get(symbols, i, &symbol))
            continue;
        elf_symbols_get_name(symbols, i, &symbol);
        if (symbol.name[0])
            TRY(visit(context, &symbol));
    }
    return NULL;
}

struct usp_error *elf_visit_functions(const struct elf_file *file, elf_symbol_visitor *visit,
                                      void *context)
{
    TRY(visit_table(file, SHT_DYNSYM, visit, context));
    return visit_table(file, SHT_SYMTAB, visit, context);
}
