#include "unwind/table_store.h"

#include "base/map.h"
#include "base/thread.h"

struct stored_table {
    pthread_mutex_t mutex; /* held while compiling, so that other binaries need not wait */
    bool is_ready;
    struct unwind_table *table;
    struct rule instead;
};

struct table_store {
    pthread_mutex_t mutex;
    struct binary_set *binaries;
    struct map tables; /* by binary id */
};

struct wanted_binary {
    struct binary_set *binaries;
    uint32_t id;
};

static struct usp_error *open_debug_file(void *context, struct elf_file **file)
{
    const struct wanted_binary *wanted = context;
    return binary_set_open_debug(wanted->binaries, wanted->id, file);
}

static enum stack_status status_for(enum usp_code code)
{
    switch (code) {
    case USP_ERROR_FORMAT:
    case USP_ERROR_DAMAGED:
        return STACK_MALFORMED_BINARY;
    case USP_ERROR_UNSUPPORTED:
        return STACK_UNSUPPORTED_ABI;
    case USP_ERROR_MEMORY:
    case USP_ERROR_LIMIT:
        return STACK_TABLE_SPACE;
    default:
        return STACK_MISSING_BINARY;
    }
}

struct unwind_table *table_for_binary(struct binary_set *binaries, uint32_t binary,
                                      struct rule *instead)
{
    const struct binary_info *info = binary_set_info(binaries, binary);
    *instead = (struct rule){.kind = RULE_NONE};
    if (info && info->kind == BINARY_JIT) {
        /* The kernel's page of probed instructions and return trampolines. */
        if (!strcmp(info->path, "[uprobes]"))
            *instead = (struct rule){STACK_URETPROBE, RULE_STOP};
        return NULL;
    }
    struct wanted_binary wanted = {binaries, binary};
    struct unwind_table *table = NULL;
    AUTO(elf_file) *file = NULL;
    AUTO(usp_error) *error = binary_set_open(binaries, binary, &file);
    if (!error)
        error =
            unwind_table_build(file, (struct debug_file_source){open_debug_file, &wanted}, &table);
    if (error)
        *instead = (struct rule){status_for(usp_error_code(error)), RULE_STOP};
    return table;
}

struct table_store *table_store_new(struct binary_set *binaries)
{
    struct table_store *store = malloc(sizeof(*store));
    if (store)
        *store = (struct table_store){PTHREAD_MUTEX_INITIALIZER, binaries};
    return store;
}

void table_store_free(struct table_store *store)
{
    if (!store)
        return;
    map_each(entry, &store->tables) {
        free(((struct stored_table *)entry->pointer)->table);
        free(entry->pointer);
    }
    map_free(&store->tables);
    free(store);
}

static struct stored_table *find_or_add(struct table_store *store, uint32_t binary)
{
    HOLD(&store->mutex);
    struct stored_table *stored = map_get_pointer(&store->tables, binary);
    if (stored || !(stored = malloc(sizeof(*stored))))
        return stored;
    *stored = (struct stored_table){PTHREAD_MUTEX_INITIALIZER};
    if (map_put_pointer(&store->tables, binary, stored))
        return stored;
    free(stored);
    return NULL;
}

const struct unwind_table *table_store_get(struct table_store *store, uint32_t binary,
                                           struct rule *instead)
{
    struct stored_table *stored = find_or_add(store, binary);
    if (!stored) {
        *instead = (struct rule){STACK_TABLE_SPACE, RULE_STOP};
        return NULL;
    }
    HOLD(&stored->mutex);
    if (!stored->is_ready)
        stored->table = table_for_binary(store->binaries, binary, &stored->instead);
    stored->is_ready = true;
    *instead = stored->instead;
    return stored->table;
}
