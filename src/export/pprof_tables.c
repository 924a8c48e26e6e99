#include "export/pprof_tables.h"

#include "base/text.h"
#include "export/protobuf.h"

#define NAMED_LOCATION (1ULL << 32)
#define PAGE_MASK 0xfffULL

enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING,
    LOCATION_ADDRESS,
    LOCATION_LINE
};
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    MAPPING_HAS_INLINES,
};

static uint64_t add_string(struct pprof_tables *tables, const char *text)
{
    size_t known = tables->strings.keys.count;
    uint32_t id = intern_string(&tables->strings, text);
    tables->out.failed |= id == INTERN_NONE;
    if (id == known) {
        /* Strings must be UTF-8, and pprof prints them to terminals as they are. */
        put_printable(&tables->text, text);
        protobuf_move(&tables->out, PROFILE_STRING, &tables->text);
    }
    return id;
}

uint64_t pprof_string(struct pprof_tables *tables, const char *text)
{
    if (!tables->strings.keys.count)
        add_string(tables, "");
    return text ? add_string(tables, text) : 0;
}

/* With no system name, pprof takes the name as final and does not cut it down. */
static void put_line(struct pprof_tables *tables, const char *name, const char *file, uint32_t line)
{
    uint64_t key[] = {pprof_string(tables, name), 0};
    key[1] = pprof_string(tables, file);
    size_t known = tables->functions.keys.count;
    uint64_t index = intern(&tables->functions, key, sizeof(key));
    tables->out.failed |= index == INTERN_NONE;
    if (index == known) {
        protobuf_put_number(&tables->function, FUNCTION_ID, index + 1);
        protobuf_put_number(&tables->function, FUNCTION_NAME, key[0]);
        protobuf_put_number(&tables->function, FUNCTION_FILE, key[1]);
        protobuf_move(&tables->out, PROFILE_FUNCTION, &tables->function);
    }
    protobuf_put_number(&tables->line, LINE_FUNCTION, index + 1);
    protobuf_put_number(&tables->line, LINE_NUMBER, line);
    protobuf_move(&tables->location, LOCATION_LINE, &tables->line);
}

static uint64_t end_location(struct pprof_tables *tables, uint64_t key)
{
    uint64_t id = tables->location_ids.count + 1;
    tables->out.failed |= !map_put(&tables->location_ids, key, id);
    protobuf_put_number(&tables->location, LOCATION_ID, id);
    protobuf_move(&tables->out, PROFILE_LOCATION, &tables->location);
    return id;
}

static void put_address(struct pprof_tables *tables, const struct location *location)
{
    size_t index = location->binary->index;
    if (index >= tables->mappings.count && !vector_resize(&tables->mappings, index + 1)) {
        tables->out.failed = true;
        return;
    }
    /* pprof wants an address inside the call, not after it. */
    uint64_t address = location->address - location->frame.is_return;
    if (location->binary->info.kind == BINARY_NAMED)
        address = 0;
    struct pprof_mapping *mapping = &tables->mappings.items[index];
    mapping->lowest = mapping->binary ? MIN(mapping->lowest, address) : address;
    mapping->highest = MAX(mapping->highest, address);
    mapping->binary = location->binary;
    protobuf_put_number(&tables->location, LOCATION_MAPPING, index + 1);
    protobuf_put_number(&tables->location, LOCATION_ADDRESS, address);
}

uint64_t pprof_location(struct pprof_tables *tables, const struct location *location)
{
    uint64_t id = map_get(&tables->location_ids, location->index);
    if (id)
        return id;
    put_address(tables, location);
    for (uint32_t i = location->position_count; i--;) {
        const struct position *position = &location->positions[i];
        put_line(tables, position->function->name, position->file, position->line);
    }
    return end_location(tables, location->index);
}

uint64_t pprof_named_location(struct pprof_tables *tables, const char *name)
{
    uint64_t key = NAMED_LOCATION | pprof_string(tables, name);
    uint64_t id = map_get(&tables->location_ids, key);
    if (id)
        return id;
    put_line(tables, name, NULL, 0);
    return end_location(tables, key);
}

static bool is_file(const struct recorded_binary *binary)
{
    return binary && binary->index && binary->info.kind == BINARY_FILE;
}

static void put_mapping(struct pprof_tables *tables, const struct pprof_mapping *mapping)
{
    const struct recorded_binary *binary = mapping->binary;
    const struct binary_info *info = &binary->info;
    char build_id[2 * BUILD_ID_MAX_SIZE + 1] = "";
    for (size_t i = 0; i < info->build_id.size; i++)
        snprintf(build_id + 2 * i, 3, "%02x", info->build_id.bytes[i]);
    /* A file is mapped from its start at its link address, so addresses are objdump's. */
    uint64_t start = is_file(binary) ? (uint64_t)MAX(info->address_delta, 0) : mapping->lowest;
    /* pprof looks for the binary unless it is told that the names are there. */
    bool leaves_names_to_pprof = is_file(binary) && !binary->has_names && info->build_id.size;
    struct buffer *body = &tables->location;
    protobuf_put_number(body, MAPPING_ID, binary->index + 1);
    protobuf_put_number(body, MAPPING_START, start & ~PAGE_MASK);
    protobuf_put_number(body, MAPPING_LIMIT,
                        MAX((mapping->highest | PAGE_MASK) + 1, mapping->highest));
    protobuf_put_number(body, MAPPING_FILE, pprof_string(tables, info->path));
    protobuf_put_number(body, MAPPING_BUILD_ID, pprof_string(tables, build_id));
    protobuf_put_number(body, MAPPING_HAS_FUNCTIONS, !leaves_names_to_pprof);
    protobuf_put_number(body, MAPPING_HAS_FILES, binary->has_lines);
    protobuf_put_number(body, MAPPING_HAS_LINES, binary->has_lines);
    protobuf_put_number(body, MAPPING_HAS_INLINES, binary->has_lines);
    protobuf_move(&tables->out, PROFILE_MAPPING, body);
}

void pprof_put_mappings(struct pprof_tables *tables)
{
    /* pprof takes the first for the program. */
    const struct pprof_mapping *program = NULL;
    vector_each(mapping, &tables->mappings)
        if (!program && is_file(mapping->binary) && !strstr(mapping->binary->name, ".so"))
            put_mapping(tables, program = mapping);
    vector_each(mapping, &tables->mappings)
        if (mapping->binary && mapping != program)
            put_mapping(tables, mapping);
}

void pprof_tables_free(struct pprof_tables *tables)
{
    buffer_free(&tables->out);
    intern_free(&tables->strings);
    intern_free(&tables->functions);
    map_free(&tables->location_ids);
    vector_free(&tables->mappings);
    buffer_free(&tables->text);
    buffer_free(&tables->line);
    buffer_free(&tables->function);
    buffer_free(&tables->location);
}
