#include "capture/ring.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/io.h"

int perf_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags)
{
    attr->size = sizeof(*attr);
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
    return syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

static struct usp_error *explain_refusal(int number)
{
    if (number == EMFILE)
        return error_system(number, "cannot open a ring for each CPU (raise ulimit -n)");
    if (number != EACCES && number != EPERM && number != ENOSYS)
        return error_system(number, "cannot open a perf event");
    long level = read_number(0, "/proc/sys/kernel/perf_event_paranoid");
    if (level > 2)
        return error_new(USP_ERROR_PERMISSION,
                         "perf events are forbidden, since kernel.perf_event_paranoid is %ld; use "
                         "sudo, or run: sudo sysctl kernel.perf_event_paranoid=2",
                         level);
    return error_new(
        USP_ERROR_PERMISSION,
        "perf events are forbidden here; in a container, start it with --cap-add PERFMON "
        "--cap-add BPF, or use --unwind in-process");
}

struct usp_error *ring_open(struct ring *ring, unsigned cpu, size_t size, bool is_urgent)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .watermark = true,
        .wakeup_watermark = is_urgent ? 1 : size / 4,
    };
    AUTO_CLOSE int fd = perf_open(&attr, getpid(), cpu, 0);
    if (fd < 0)
        return explain_refusal(errno);
    void *memory = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return error_system(errno, "cannot lock memory for perf's rings (raise ulimit -l or "
                                   "kernel.perf_event_mlock_kb, or lower -m)");
    *ring = (struct ring){take_fd(&fd), memory, size};
    return NULL;
}

void ring_close(struct ring *ring)
{
    if (!ring->control)
        return;
    munmap(TAKE(ring->control), getpagesize() + ring->size);
    close(ring->fd);
}

struct usp_error *ring_attach(const struct ring *ring, int event_fd)
{
    if (ioctl(event_fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
        return error_system(errno, "cannot direct a perf event to its ring");
    return NULL;
}

size_t ring_unread(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->control->data_tail;
}

void ring_take(struct ring *ring, void *records, size_t size)
{
    const uint8_t *data = (const uint8_t *)ring->control + ring->control->data_offset;
    uint64_t tail = ring->control->data_tail;
    size_t start = tail & (ring->size - 1), before_wrap = MIN(size, ring->size - start);
    memcpy(records, data + start, before_wrap);
    memcpy((uint8_t *)records + before_wrap, data, size - before_wrap);
    __atomic_store_n(&ring->control->data_tail, tail + size, __ATOMIC_RELEASE);
}
