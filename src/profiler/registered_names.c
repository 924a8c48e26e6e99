#include "profiler/registered_names.h"

#include "base/vector.h"
#include "profiler/jit_registry.h"

#define MAX_VERSION ((1U << (64 - JIT_VERSION_SHIFT)) - 1)

void registered_names_free(struct registered_names *names)
{
    map_free(&names->places);
    map_free(&names->lined_frames);
}

/* Each piece of code gets a version of its own, so that pieces may share an address. */
static struct usp_error *define_code(struct registered_names *names, const struct jit_code *code,
                                     uint64_t *place)
{
    if (!names->binary || names->last_version == MAX_VERSION) {
        const struct binary_info *info;
        TRY(binary_set_add(names->binaries,
                           &(struct binary_info){.kind = BINARY_JIT, .path = "[jit]"}, &info));
        TRY(spool_define_binary(names->source, info));
        map_clear(&names->lined_frames);
        names->binary = info->id;
        names->last_version = 0;
    }
    uint64_t version = ++names->last_version;
    *place = (uint64_t)names->binary << 32 | version;
    TRY_ALLOC(map_put(&names->places, code->serial, *place));
    struct symbol_sink sink = spool_symbol_sink(names->source);
    struct function_symbol function = {names->binary, version << JIT_VERSION_SHIFT | code->start,
                                       code->size, names->is_withheld ? NULL : code->name};
    return sink.function(sink.context, &function);
}

static struct usp_error *define_line(struct registered_names *names, const struct jit_code *code,
                                     uint64_t address, const struct frame *frame)
{
    const struct {
        const struct code_line *items;
        size_t count;
    } lines = {code->lines, code->line_count};
    size_t count = vector_partition_point(&lines, line, line->offset <= address - code->start);
    if (!count)
        return NULL;
    bool is_new;
    uint64_t offset = frame_lookup_offset(frame);
    TRY_ALLOC(map_insert(&names->lined_frames, offset ^ hash_u64(frame->binary), &is_new));
    struct symbol_sink sink = spool_symbol_sink(names->source);
    struct source_position position = {NULL, lines.items[count - 1].file,
                                       lines.items[count - 1].line};
    return is_new ? sink.chain(sink.context,
                               &(struct source_chain){frame->binary, offset, 1, &position})
                  : NULL;
}

struct usp_error *registered_names_apply(struct registered_names *names, struct frame *frame,
                                         uint64_t time, bool *is_known)
{
    uint64_t address = frame_lookup_offset(frame);
    const struct jit_code *code = jit_registry_find(address, time);
    *is_known = code != NULL;
    if (!code)
        return NULL;
    uint64_t place = map_get(&names->places, code->serial);
    if (!place)
        TRY(define_code(names, code, &place));
    frame->binary = place >> 32;
    frame->offset |= place << JIT_VERSION_SHIFT;
    return names->is_withheld ? NULL : define_line(names, code, address, frame);
}

static void forget_code(void *names, uint64_t serial)
{
    map_remove(&((struct registered_names *)names)->places, serial);
}

void registered_names_forget(struct registered_names *names, uint64_t time)
{
    jit_registry_forget(time, forget_code, names);
}
