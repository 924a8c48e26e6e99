#include "unwind/code_gaps.h"

#include "binary/elf_symbols.h"

/* Tracing takes six bytes of memory for each; gaps that would exceed this are left alone. */
#define MAX_GAP_BYTES (16 << 20)
#define FUNCTION_ALIGNMENT 16
#define READ_AHEAD (16 << 10)

struct gap_reader {
    const struct elf_file *file;
    const row_list *rows;
    bool is_thorough;
    struct code_gaps *gaps;
    struct buffer window;
    uint64_t window_offset;
};

void code_gaps_free(struct code_gaps *gaps)
{
    vector_free(&gaps->list);
    buffer_free(&gaps->code);
    free(gaps->marks);
}

const struct code_gap *code_gap_at(const struct code_gaps *gaps, uint64_t address)
{
    size_t count = vector_partition_point(&gaps->list, gap, gap->address <= address);
    const struct code_gap *gap = count ? &gaps->list.items[count - 1] : NULL;
    return gap && address - gap->address < gap->size ? gap : NULL;
}

static uint32_t code_gap_position(const struct code_gaps *gaps, uint64_t address)
{
    const struct code_gap *gap = code_gap_at(gaps, address);
    return gap ? gap->first + (uint32_t)(address - gap->address) : NOT_IN_GAP;
}

struct bytes code_gap_rest(const struct code_gaps *gaps, const struct code_gap *gap,
                           uint64_t address)
{
    uint64_t into = address - gap->address;
    return (struct bytes){gaps->code.data + gap->first + into, gap->size - into};
}

size_t padding_length(struct bytes code)
{
    size_t length = 0;
    for (struct instruction next; length < code.size; length += next.length) {
        struct bytes rest = {code.data + length, code.size - length};
        next.length = 1;
        if (*rest.data != 0 && *rest.data != 0xcc &&
            (!instruction_decode(rest, 0, &next) || next.operation != OPERATION_NOP))
            break;
    }
    return length;
}

static struct usp_error *add_gap(struct gap_reader *reader, uint64_t address, uint64_t offset,
                                 uint64_t size)
{
    struct code_gaps *gaps = reader->gaps;
    struct code_gap last = gaps->list.count ? *vector_last(&gaps->list) : (struct code_gap){0};
    if (size > MAX_GAP_BYTES - gaps->code.size || address + size < address ||
        address < last.address + last.size || offset < last.offset + last.size)
        return NULL;
    if (!reader->window.data || offset < reader->window_offset ||
        offset + size > reader->window_offset + reader->window.size) {
        uint64_t ahead = reader->is_thorough ? READ_AHEAD : 0;
        reader->window.size = 0;
        reader->window_offset = offset;
        TRY(elf_file_read(reader->file, offset,
                          MIN(size + ahead, elf_file_size(reader->file) - offset),
                          &reader->window));
    }
    struct bytes code = {reader->window.data + (offset - reader->window_offset), size};
    if (padding_length(code) == size)
        return NULL;
    TRY_ALLOC(vector_push(&gaps->list, (struct code_gap){address, offset, gaps->code.size, size}));
    buffer_put(&gaps->code, code.data, code.size);
    return buffer_check(&gaps->code);
}

static struct usp_error *add_gaps_within(struct gap_reader *reader, uint64_t address,
                                         uint64_t start, uint64_t size)
{
    const row_list *rows = reader->rows;
    uint64_t file_size = MIN(elf_file_size(reader->file), UINT32_MAX);
    if (start >= file_size)
        return NULL;
    uint64_t end = start + MIN(size, file_size - start);
    size_t next = vector_partition_point(rows, row, row->offset <= start);
    for (uint64_t from = start, to; from < end; from = to, next++) {
        to = next < rows->count ? MIN(rows->items[next].offset, end) : end;
        if (next && rows->items[next - 1].rule != NO_RULE)
            continue;
        bool seems_padding =
            from > start && to < end && to - from < FUNCTION_ALIGNMENT && to - from < (to & -to);
        if (reader->is_thorough || !seems_padding)
            TRY(add_gap(reader, address + (from - start), from, to - from));
    }
    return NULL;
}

/* Sections leave out the data that an executable segment may also hold. */
static struct usp_error *add_all_gaps(struct gap_reader *reader)
{
    size_t count;
    const Elf64_Shdr *section = elf_file_sections(reader->file, &count);
    bool has_code_sections = false;
    for (; count; count--, section++) {
        uint64_t offset;
        if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_EXECINSTR) ||
            !elf_file_offset_of(reader->file, section->sh_addr, &offset))
            continue;
        has_code_sections = true;
        TRY(add_gaps_within(reader, section->sh_addr, offset, section->sh_size));
    }
    const Elf64_Phdr *segment = elf_file_segments(reader->file, &count);
    for (; count && !has_code_sections; count--, segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            TRY(add_gaps_within(reader, segment->p_vaddr, segment->p_offset, segment->p_filesz));
    return NULL;
}

static void mark(struct code_gaps *gaps, uint64_t address, enum code_mark kind)
{
    uint32_t position = code_gap_position(gaps, address);
    if (position != NOT_IN_GAP)
        gaps->marks[position] |= kind;
}

static struct usp_error *mark_symbol(void *context, const struct elf_symbol *symbol)
{
    /* The cold part of a function is entered with that function's frame in place. */
    if (code_gap_at(context, symbol->address) && !strstr(symbol->name, ".cold"))
        mark(context, symbol->address,
             symbol->type == STT_NOTYPE ? MARK_REFERRED_TO : MARK_FUNCTION);
    return NULL;
}

/* push %rbp; mov %rsp, %rbp */
static bool makes_frame(struct bytes code)
{
    return code.size >= 4 && !memcmp(code.data, "\x55\x48\x89\xe5", 4);
}

static void mark_instructions(struct code_gaps *gaps, const struct code_gap *gap)
{
    bool follows_break = true;
    for (uint64_t address = gap->address; address < gap->address + gap->size;) {
        struct bytes code = code_gap_rest(gaps, gap, address);
        uint8_t *marks = gaps->marks + (code.data - gaps->code.data);
        struct instruction instruction;
        size_t length = follows_break ? padding_length(code) : 0;
        if (length || !instruction_decode(code, address, &instruction)) {
            address += MAX(length, 1);
            follows_break = true;
            continue;
        }
        *marks |= MARK_INSTRUCTION | (follows_break ? MARK_BLOCK : 0);
        if (follows_break && makes_frame(code))
            *marks |= MARK_FUNCTION;
        follows_break = instruction.operation >= OPERATION_CALL;
        if (instruction.operation == OPERATION_CALL && !instruction.is_indirect)
            mark(gaps, instruction.target, MARK_CALLED);
        else if (instruction.operation == OPERATION_OTHER && instruction.target)
            mark(gaps, instruction.target, MARK_REFERRED_TO);
        else if (instruction.operation == OPERATION_SET)
            mark(gaps, instruction.amount, MARK_REFERRED_TO);
        /* After data, a symbol brings the decoder back into step. */
        for (length = 1; length < instruction.length && !(marks[length] & MARK_FUNCTION);)
            length++;
        address += length;
    }
}

struct usp_error *code_gaps_read(const struct elf_file *file, const row_list *rows,
                                 bool is_thorough, struct code_gaps *gaps)
{
    struct gap_reader reader = {file, rows, is_thorough, gaps};
    struct usp_error *error = add_all_gaps(&reader);
    buffer_free(&reader.window);
    if (error || !gaps->code.size)
        return error;
    TRY_ALLOC(gaps->marks = calloc(gaps->code.size, 1));
    error = elf_visit_functions(file, mark_symbol, gaps);
    if (usp_error_code(error) == USP_ERROR_MEMORY)
        return error;
    error_discard(error);
    vector_each(gap, &gaps->list)
        mark_instructions(gaps, gap);
    for (size_t i = 0; i < gaps->code.size; i++)
        if ((gaps->marks[i] & MARK_CALLED) && (gaps->marks[i] & MARK_INSTRUCTION))
            gaps->marks[i] |= MARK_FUNCTION;
    return NULL;
}
