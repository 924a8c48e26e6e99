/* A perf.data of either mode. A pipe's capture is read both as a file and as a stream. */
#include <sys/mman.h>

#include "import_input.h"
#include "perfdata/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool big_endian;
    enum perf_mode mode = perf_mode_of((struct bytes){data, size}, &big_endian);
    if (mode == PERF_MODE_NONE)
        return -1;
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    if (pwrite(fd, data, size, 0) == (ssize_t)size)
        import_and_export(fd, (struct bytes){0});
    if (mode == PERF_MODE_PIPE)
        import_as_stream(data, size);
    return 0;
}
