#include "symbols/jit/record.h"

#include "base/cursor.h"
#include "symbols/line_fields.h"

#define JITDUMP_MAGIC 0x4A695444
#define JITDUMP_COUNTS_CYCLES 1
#define RECORD_HEADER_SIZE 16
#define CODE_LOAD 0
#define CODE_MOVE 1

uint64_t jitdump_parse_header(struct bytes bytes, struct jit_format *format)
{
    struct cursor in = cursor_over(bytes.data, bytes.size);
    uint32_t magic = cursor_u32(&in);
    in.big_endian = magic == __builtin_bswap32(JITDUMP_MAGIC);
    cursor_u32(&in); /* the version */
    uint32_t size = cursor_u32(&in);
    cursor_seek(&in, JITDUMP_HEADER_SIZE - sizeof(uint64_t));
    *format =
        (struct jit_format){JIT_DUMP, in.big_endian, !(cursor_u64(&in) & JITDUMP_COUNTS_CYCLES)};
    bool is_dump = !in.failed && (magic == JITDUMP_MAGIC || in.big_endian);
    return is_dump && size >= JITDUMP_HEADER_SIZE ? size : 0;
}

static bool parse_dump_record(const struct jit_format *format, struct bytes bytes, bool is_all,
                              struct jit_record *record)
{
    struct cursor in = cursor_over(bytes.data, bytes.size);
    in.big_endian = format->big_endian;
    uint32_t type = cursor_u32(&in);
    record->length = cursor_u32(&in);
    record->time = cursor_u64(&in);
    if (in.failed || record->length < RECORD_HEADER_SIZE)
        return false;
    if (type != CODE_LOAD && type != CODE_MOVE)
        return true;
    in.size = MIN(in.size, record->length);
    cursor_take(&in, 16); /* the process, the thread and the address once more */
    record->moved_from = type == CODE_MOVE ? cursor_u64(&in) : 0;
    record->start = cursor_u64(&in);
    record->size = cursor_u64(&in);
    cursor_u64(&in); /* its serial number */
    const char *name = (const char *)in.data + in.position;
    if (type == CODE_LOAD)
        record->name = (struct bytes){(const uint8_t *)name, strnlen(name, cursor_left(&in))};
    if (in.failed)
        record->size = 0;
    bool is_whole = !in.failed && (type == CODE_MOVE || record->name.size < cursor_left(&in));
    return is_whole || is_all || bytes.size >= record->length;
}

/* "7f31c8001000 1a0 name of any kind" */
static bool parse_map_line(struct bytes bytes, bool is_all, struct jit_record *record)
{
    const char *text = (const char *)bytes.data, *end = memchr(text, '\n', bytes.size);
    if (!end && !is_all)
        return false;
    record->length = end ? (size_t)(end + 1 - text) : bytes.size;
    end = end ?: text + bytes.size;
    trim_line(&text, &end);
    uint64_t size;
    if (take_hex(&text, end, &record->start) && take_blanks(&text, end) &&
        take_hex(&text, end, &size) && take_blanks(&text, end)) {
        record->size = size;
        record->name = (struct bytes){(const uint8_t *)text, end - text};
    }
    return true;
}

bool jit_record_parse(const struct jit_format *format, struct bytes bytes, bool is_all,
                      struct jit_record *record)
{
    *record = (struct jit_record){0};
    if (!bytes.size)
        return false;
    return format->kind == JIT_DUMP ? parse_dump_record(format, bytes, is_all, record)
                                    : parse_map_line(bytes, is_all, record);
}
