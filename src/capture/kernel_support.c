#include "capture/kernel_support.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/capability.h"

#define VERSION(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))

static unsigned long parse_version(const char *text)
{
    char *end;
    unsigned long major = strtoul(text, &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
    unsigned long patch = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
    return VERSION(major, minor, patch);
}

/*
 * From 5.19, copy_from_user_nofault could take a lock that the interrupted code held. The fix
 * (d319f344561d) is in 6.4, 6.3.10 and 6.1.36. It cannot be probed for without risking the hang.
 */
bool kernel_may_lock_up(const char *release, const char *version)
{
    /* Debian calls every 6.1 kernel 6.1.0, and gives the real number in `version`. */
    const char *debian = strstr(version, "Debian ");
    unsigned long number = parse_version(debian ? debian + strlen("Debian ") : release);
    if (number >> 16 != parse_version(release) >> 16)
        number = parse_version(release);
    return (number >= VERSION(5, 19, 0) && number < VERSION(6, 1, 36)) ||
           (number >= VERSION(6, 2, 0) && number < VERSION(6, 3, 10));
}

struct usp_error *check_kernel_unwinding(void)
{
    if (!has_capability(CAP_SYS_ADMIN) && !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
        return error_new(USP_ERROR_PERMISSION,
                         "walking stacks in the kernel needs root, or CAP_BPF "
                         "and CAP_PERFMON; use sudo");
    if (access("/sys/kernel/btf/vmlinux", R_OK))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "this kernel has no BTF (/sys/kernel/btf/vmlinux); boot one built with "
                         "CONFIG_DEBUG_INFO_BTF=y, or use --unwind copy");
    struct utsname system;
    if (!uname(&system) && kernel_may_lock_up(system.release, system.version))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "Linux %s can hang when BPF reads a stack; update to 6.1.36, 6.3.10 or "
                         "later, or use --unwind copy",
                         system.release);
    return NULL;
}
