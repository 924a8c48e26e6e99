#include "binary/mini_debug.h"

#include <lzma.h>

#define MAX_INNER_SIZE (256 << 20)
#define DECODER_MEMORY (128 << 20)
#define STEP (256 << 10)

struct usp_error *mini_debug_open(const struct elf_file *file, struct elf_file **inner)
{
    const Elf64_Shdr *section = elf_file_section(file, ".gnu_debugdata");
    *inner = NULL;
    if (!section || section->sh_size > MAX_INNER_SIZE)
        return NULL;
    CLEANUP(buffer_free) struct buffer packed = {0};
    CLEANUP(buffer_free) struct buffer image = {0};
    TRY(elf_file_read(file, section->sh_offset, section->sh_size, &packed));
    CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, DECODER_MEMORY, 0);
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (result == LZMA_OK && image.size < MAX_INNER_SIZE) {
        TRY_ALLOC(stream.next_out = buffer_reserve(&image, STEP));
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        image.size += STEP - stream.avail_out;
    }
    if (result != LZMA_STREAM_END)
        return error_new(USP_ERROR_FORMAT, "cannot decompress .gnu_debugdata of %s",
                         elf_file_name(file));
    return elf_file_from_memory(buffer_bytes(&image), elf_file_name(file), inner);
}
