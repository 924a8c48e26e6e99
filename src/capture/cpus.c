#include "capture/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/quantity.h"
#include "base/text.h"

struct usp_error *cpu_set_parse(const char *list, struct cpu_set *set)
{
    *set = (struct cpu_set){0};
    for (const char *at = list; isdigit((unsigned char)*at); at++) {
        char *end;
        unsigned long first = strtoul(at, &end, 10), last = first;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            last = strtoul(end + 1, &end, 10);
        if (last < first || last >= MAX_CPUS)
            break;
        for (; first <= last; first++)
            set->words[first / 64] |= 1ULL << first % 64;
        at = end;
        if (!*at || *at == '\n')
            return NULL;
        if (*at != ',')
            break;
    }
    return error_new(USP_ERROR_USAGE, "'%s' is not a list of CPUs; write it like 0-3,8", list);
}

struct usp_error *cpu_set_read(const char *which, struct cpu_set *set)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    if (error_discard(read_file(&list, "/sys/devices/system/cpu/%s", which)))
        buffer_printf(&list, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    const char *text = buffer_text(&list);
    TRY(buffer_check(&list));
    return cpu_set_parse(text, set);
}

int cpu_watch_open(void)
{
    struct sockaddr_nl kernel_events = {.nl_family = AF_NETLINK, .nl_groups = 1};
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
    if (fd < 0 || bind(fd, (struct sockaddr *)&kernel_events, sizeof(kernel_events)))
        return -1;
    return take_fd(&fd);
}

int cpu_watch_next(int watch)
{
    static const char prefix[] = "online@/devices/system/cpu/cpu";
    for (;;) {
        char message[128] = "";
        uint64_t cpu;
        if (recv(watch, message, sizeof(message) - 1, 0) < 0 && errno != ENOBUFS)
            return -1;
        if (starts_with(message, prefix) &&
            !error_discard(parse_count(message + strlen(prefix), &cpu)) && cpu < MAX_CPUS)
            return cpu;
    }
}

bool cpu_is_online(unsigned cpu)
{
    return read_number(1, "/sys/devices/system/cpu/cpu%u/online", cpu);
}
