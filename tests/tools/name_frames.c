/*
 * Names frames through the symbolizer: name_frames [OPTION].. FILE|[kernel]
 * Reads hexadecimal addresses, as nm shows them, and prints "ADDRESS\tSTART\tSIZE\tNAME\tMODULE"
 * for each, followed by "\tFUNCTION\tFILE\tLINE" for each position, innermost first. The last line
 * is the provenance.
 */
#include <getopt.h>
#include <inttypes.h>

#include "base/intern.h"
#include "base/thread.h"
#include "symbols/symbolizer.h"

static struct {
    pthread_mutex_t lock;
    struct intern_table texts;
    VECTOR(struct function_symbol) functions;
    struct map chains;
    const char *provenance;
} heard = {PTHREAD_MUTEX_INITIALIZER, .provenance = ""};

static struct usp_error *hear_function(void *context, const struct function_symbol *function)
{
    (void)context;
    HOLD(&heard.lock);
    struct function_symbol copy = *function;
    TRY_ALLOC((copy.name = intern_copy(&heard.texts, function->name ?: "")) &&
              (copy.module = intern_copy(&heard.texts, function->module ?: "")) &&
              vector_reserve(&heard.functions, heard.functions.count + 1));
    size_t place = vector_partition_point(&heard.functions, each, each->start <= copy.start);
    struct function_symbol *items = heard.functions.items;
    memmove(&items[place + 1], &items[place], (heard.functions.count++ - place) * sizeof(copy));
    items[place] = copy;
    return NULL;
}

static struct usp_error *hear_chain(void *context, const struct source_chain *chain)
{
    (void)context;
    HOLD(&heard.lock);
    CLEANUP(buffer_free) struct buffer text = {0};
    for (const struct source_position *each = chain->positions;
         each < chain->positions + chain->length; each++)
        buffer_printf(&text, "\t%s\t%s\t%u", each->function ?: "", each->file ?: "", each->line);
    const char *copy = intern_copy(&heard.texts, buffer_text(&text));
    TRY_ALLOC(copy && map_put_pointer(&heard.chains, chain->offset, (void *)copy));
    return NULL;
}

static struct usp_error *hear_provenance(void *context, uint32_t binary, const char *text)
{
    (void)context, (void)binary;
    HOLD(&heard.lock);
    TRY_ALLOC(heard.provenance = intern_copy(&heard.texts, text));
    return NULL;
}

static void print_notice(void *context, const char *message)
{
    (void)context;
    fprintf(stderr, "%s\n", message);
}

static void print_frame(uint64_t address, uint64_t offset)
{
    size_t after = vector_partition_point(&heard.functions, each, each->start <= offset);
    struct function_symbol function = {.start = offset, .name = "", .module = ""};
    if (after &&
        offset - heard.functions.items[after - 1].start < heard.functions.items[after - 1].size)
        function = heard.functions.items[after - 1];
    printf("%" PRIx64 "\t%" PRIx64 "\t%" PRIx64 "\t%s\t%s%s\n", address,
           function.start + address - offset, function.size, function.name, function.module,
           (const char *)map_get_pointer(&heard.chains, offset) ?: "");
}

static struct usp_error *run(const char *path, const char *recorded_path,
                             const struct binary_set_options *set_options,
                             const struct symbolizer_options *options)
{
    AUTO(binary_set) *set = NULL;
    AUTO(symbolizer) *symbolizer = NULL;
    AUTO(elf_file) *file = NULL;
    struct binary_info like = {.kind = BINARY_KERNEL, .path = recorded_path ?: path};
    if (strcmp(path, "[kernel]") != 0) {
        TRY(elf_file_open(path, &file));
        like.kind = BINARY_FILE;
        like.build_id = *elf_file_build_id(file);
    }
    const struct binary_info *binary;
    TRY(binary_set_new(set_options, &set));
    TRY(binary_set_add(set, &like, &binary));
    TRY(symbolizer_new(options, set,
                       (struct symbol_sink){hear_function, hear_chain, hear_provenance},
                       &symbolizer));
    AUTO_VECTOR(struct frame) frames = {0};
    AUTO_VECTOR(uint64_t) addresses = {0};
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        uint64_t address = strtoull(line, NULL, 16), offset = address;
        if (file && !elf_file_offset_of(file, address, &offset))
            return error_new(USP_ERROR_NOT_FOUND, "%s has nothing at %s", path, line);
        TRY_ALLOC(vector_push(&frames, (struct frame){offset, binary->id}) &&
                  vector_push(&addresses, address));
    }
    TRY(symbolizer_request(symbolizer, frames.items, frames.count));
    TRY(symbolizer_wait(symbolizer, NAMING_EVERYTHING, NO_DEADLINE));
    for (size_t i = 0; i < frames.count; i++)
        print_frame(addresses.items[i], frames.items[i].offset);
    puts(heard.provenance);
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct option specs[] = {
        {"symfs", 1, NULL, 's'},   {"recorded-as", 1, NULL, 'r'}, {"kallsyms", 1, NULL, 'k'},
        {"vmlinux", 1, NULL, 'v'}, {"kernel-text", 1, NULL, 't'}, {"debuginfod", 0, NULL, 'd'},
        {"live", 0, NULL, 'l'},    {"no-names", 0, NULL, 'n'},    {0},
    };
    struct observer observer = {print_notice};
    struct binary_set_options set_options = {.observer = &observer};
    struct symbolizer_options options = {.observer = &observer};
    const char *recorded_path = NULL;
    for (int letter; (letter = getopt_long(argc, argv, "", specs, NULL)) > 0;) {
        set_options.symfs = letter == 's' ? optarg : set_options.symfs;
        set_options.use_debuginfod |= letter == 'd';
        set_options.is_live |= letter == 'l';
        recorded_path = letter == 'r' ? optarg : recorded_path;
        options.kallsyms = letter == 'k' ? optarg : options.kallsyms;
        options.vmlinux = letter == 'v' ? optarg : options.vmlinux;
        options.kernel_text = letter == 't' ? strtoull(optarg, NULL, 16) : options.kernel_text;
        options.policy = letter == 'n' ? SYMBOLS_NONE : options.policy;
    }
    if (optind != argc - 1)
        return 2;
    AUTO(usp_error) *error = run(argv[optind], recorded_path, &set_options, &options);
    if (error)
        fprintf(stderr, "%s\n", usp_error_message(error));
    return error != NULL;
}
