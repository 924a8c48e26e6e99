/* A jitdump, or else a perf map, that arrives in two pieces. */
#include <sys/mman.h>

#include "base/io.h"
#include "symbols/jit/log.h"

static void ask(struct jit_log *log, uint64_t address, uint64_t time)
{
    uint64_t offset;
    struct function_symbol function;
    if (!error_discard(jit_log_offset(log, address, time, &offset)) &&
        !error_discard(jit_log_find(log, offset, &function)) && function.size &&
        (offset - function.start >= function.size || !function.name[0]))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct jit_format format;
    enum jit_kind kind =
        jitdump_parse_header((struct bytes){data, size}, &format) ? JIT_DUMP : JIT_PERF_MAP;
    AUTO_CLOSE int fd = memfd_create("log", MFD_CLOEXEC);
    AUTO(jit_log) *log = jit_log_new(dup(fd), kind, size % 2);
    for (size_t half = 0; log && half < 2; half++) {
        error_discard(write_all(fd, data + half * (size / 2), (size + half) / 2, "log"));
        while (jit_log_backlog(log) && !error_discard(jit_log_advance(log, 1, half)))
            continue;
        for (uint64_t address = 0xff00; address < 0x10100; address += 0x28)
            ask(log, address, address % 5);
    }
    return 0;
}
