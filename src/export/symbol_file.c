#include "export/symbol_file.h"

#include <elf.h>

#include "base/text.h"

enum {
    SECTION_TEXT = 1,
    SECTION_BUILD_ID,
    SECTION_STRINGS,
    SECTION_SYMBOLS,
    SECTION_COUNT
};

struct headers {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    Elf64_Shdr sections[SECTION_COUNT];
};

static void align(struct buffer *out)
{
    buffer_put(out, &(uint64_t){0}, -out->size % sizeof(uint64_t));
}

static uint32_t add_string(struct buffer *strings, const char *text)
{
    uint32_t offset = strings->size;
    put_printable(strings, text);
    buffer_put_u8(strings, 0);
    return offset;
}

static void put_section(struct buffer *out, Elf64_Shdr *section, struct buffer *contents)
{
    align(out);
    section->sh_offset = out->size;
    section->sh_size = contents->size;
    buffer_put(out, contents->data, contents->size);
    out->failed |= contents->failed;
}

static void put_note(struct buffer *note, const struct build_id *build_id)
{
    if (!build_id->size)
        return;
    Elf64_Nhdr header = {sizeof(ELF_NOTE_GNU), build_id->size, NT_GNU_BUILD_ID};
    buffer_put(note, &header, sizeof(header));
    buffer_put(note, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU));
    buffer_put(note, build_id->bytes, (build_id->size + 3) & ~3);
}

static Elf64_Ehdr file_header(bool is_kernel)
{
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = is_kernel ? ET_EXEC : ET_DYN,
        .e_machine = EM_NONE,
        .e_version = EV_CURRENT,
        .e_phoff = offsetof(struct headers, segment),
        .e_shoff = offsetof(struct headers, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = SECTION_STRINGS,
    };
    memcpy(header.e_ident + EI_PAD, BUNDLE_MARK, EI_NIDENT - EI_PAD);
    return header;
}

void symbol_file_put(struct buffer *out, const symbol_list *symbols,
                     const struct build_id *build_id, bool is_kernel)
{
    CLEANUP(buffer_free) struct buffer note = {0}, strings = {0}, table = {0};
    uint64_t start = is_kernel && symbols->count ? symbols->items[0].start : 0, end = start;
    put_note(&note, build_id);
    add_string(&strings, "");
    buffer_put(&table, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
    vector_each(symbol, symbols) {
        Elf64_Sym entry = {add_string(&strings, symbol->name),
                           ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                           STV_DEFAULT,
                           SECTION_TEXT,
                           symbol->start,
                           symbol->size};
        buffer_put(&table, &entry, sizeof(entry));
        end = symbol->start + symbol->size;
    }
    struct headers headers = {
        file_header(is_kernel),
        {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_vaddr = start, .p_memsz = end - start},
    };
    Elf64_Shdr *sections = headers.sections;
    sections[SECTION_TEXT] = (Elf64_Shdr){add_string(&strings, ".text"),
                                          SHT_NOBITS,
                                          SHF_ALLOC | SHF_EXECINSTR,
                                          start,
                                          0,
                                          end - start};
    sections[SECTION_BUILD_ID] =
        (Elf64_Shdr){add_string(&strings, ".note.gnu.build-id"), SHT_NOTE, .sh_addralign = 4};
    sections[SECTION_STRINGS] = (Elf64_Shdr){add_string(&strings, ".strtab"), SHT_STRTAB};
    sections[SECTION_SYMBOLS] = (Elf64_Shdr){add_string(&strings, ".symtab"),
                                             SHT_SYMTAB,
                                             .sh_link = SECTION_STRINGS,
                                             .sh_info = 1,
                                             .sh_addralign = 8,
                                             .sh_entsize = sizeof(Elf64_Sym)};
    buffer_put(out, &headers, sizeof(headers));
    put_section(out, &sections[SECTION_BUILD_ID], &note);
    put_section(out, &sections[SECTION_STRINGS], &strings);
    put_section(out, &sections[SECTION_SYMBOLS], &table);
    if (!out->failed)
        memcpy(out->data, &headers, sizeof(headers));
}
