/* perf_event_open has a handful of errno values for dozens of causes; this tells them apart. */
#include <errno.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>

#include "base/capability.h"
#include "base/io.h"
#include "base/suggestions.h"
#include "events/event_spec.h"
#include "events/kernel_functions.h"
#include "events/trial.h"

static struct usp_error *explain_refusal(const struct event_spec *spec,
                                         const struct perf_event_attr *attr, int pid)
{
    bool is_admin = has_capability(CAP_SYS_ADMIN);
    if (spec->kind == EVENT_PROBE && !is_admin)
        return error_new(USP_ERROR_PERMISSION, "probes need CAP_SYS_ADMIN; run as root");
    long level = read_number(2, "/proc/sys/kernel/perf_event_paranoid");
    bool is_exempt = is_admin || (has_capability(CAP_PERFMON) && level <= 2);
    bool needs_raw_access = pid == -1 || spec->kind == EVENT_TRACEPOINT;
    long needed = needs_raw_access ? -(pid != -1) : attr->exclude_kernel ? 2 : 1;
    if (!is_exempt && level > needed)
        return error_new(USP_ERROR_PERMISSION,
                         "kernel.perf_event_paranoid is %ld; %srun as root, or run "
                         "`sudo sysctl kernel.perf_event_paranoid=%ld`",
                         level, needed == 1 && level == 2 ? "sample user code only with :u, " : "",
                         needed);
    struct perf_event_attr plainest = {.type = PERF_TYPE_SOFTWARE};
    if (!is_exempt && pid > 0 && can_sample(plainest))
        return error_new(USP_ERROR_PERMISSION,
                         "task %d belongs to another user or is protected; run as root", pid);
    return error_new(USP_ERROR_PERMISSION,
                     "a seccomp filter, a security module or kernel lockdown forbids it; in a "
                     "container, add the capabilities SYS_ADMIN, PERFMON and BPF");
}

static struct usp_error *explain_kprobe(const struct event_spec *spec, int number)
{
    if (number == EADDRNOTAVAIL)
        return error_new(USP_ERROR_USAGE,
                         "several kernel functions have that name; probe a caller instead");
    if (number == EILSEQ)
        return error_new(USP_ERROR_USAGE, "no instruction starts at that offset");
    if (number != ENOENT && number != EINVAL)
        return NULL;
    CLEANUP(name_list_free) name_list names = {0};
    TRY(kernel_function_names(&names));
    struct suggestions suggestions = {.typed = spec->probed};
    vector_each(name, &names) {
        if (!strcmp(*name, spec->probed))
            return error_new(USP_ERROR_UNSUPPORTED,
                             "the kernel allows no probe there; probe a caller instead");
        suggestions_offer(&suggestions, *name);
    }
    CLEANUP(buffer_free) struct buffer hint = {0};
    suggestions_put(&suggestions, &hint);
    return error_new(USP_ERROR_NOT_FOUND, "the kernel has no such function%s",
                     hint.size ? buffer_text(&hint) : "; see unspool list kprobe:PATTERN");
}

static struct usp_error *explain_uprobe(const struct event_spec *spec,
                                        const struct perf_event_attr *attr, int number)
{
    const int kernel_enotsupp = 524;
    if (number == kernel_enotsupp || number == EOPNOTSUPP || number == ENOEXEC)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "the kernel cannot probe the instruction at offset %#" PRIx64
                         " of %s; probe another, with FUNCTION+OFFSET",
                         (uint64_t)attr->probe_offset, spec->probed);
    if (number == EIO)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "the file system of %s takes no probes; run a copy from a local disk",
                         spec->probed);
    return number == ENOENT ? error_system(number, "cannot open %s", spec->probed) : NULL;
}

static struct usp_error *explain_breakpoint(const struct perf_event_attr *attr, int number)
{
    if (number == ENOSPC)
        return error_new(USP_ERROR_LIMIT, "all debug registers are taken; use fewer mem: events");
    if (number != EINVAL)
        return NULL;
    return error_new(USP_ERROR_USAGE, "the processor cannot watch that; %s",
                     attr->bp_type == HW_BREAKPOINT_R
                         ? "use :rw, since reads alone cannot be watched"
                         : "use a length of 1, 2, 4 or 8 that divides the address");
}

static struct usp_error *explain_counter(const struct event_spec *spec,
                                         const struct perf_event_attr *attr, int pid, int number)
{
    if (number == EBUSY)
        return error_new(USP_ERROR_SYSTEM, "another program holds the counters; stop it first");
    if (number != ENOENT && number != EINVAL && number != EOPNOTSUPP && number != ENODEV)
        return NULL;
    struct perf_event_attr plain = {.type = attr->type,
                                    .config = attr->config,
                                    .config1 = attr->config1,
                                    .config2 = attr->config2};
    if (can_sample(plain))
        return !attr->precise_ip ? NULL
                                 : error_new(USP_ERROR_UNSUPPORTED,
                                             "it cannot be sampled that precisely; use :P for "
                                             "the best that the processor has");
    if (attr->type == PERF_TYPE_SOFTWARE)
        return error_new(USP_ERROR_UNSUPPORTED, "this kernel lacks it; see unspool list software");
    bool is_from_core = attr->type < PERF_TYPE_MAX || spec->sites.items[0].core_pmu;
    if (is_from_core && !can_sample((struct perf_event_attr){.type = PERF_TYPE_HARDWARE}))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "this machine has no hardware counters that can take samples, as is "
                         "usual in a virtual one; use -e cpu-clock");
    if (is_from_core)
        return error_new(USP_ERROR_UNSUPPORTED, "this processor lacks it; see unspool list");
    return error_new(USP_ERROR_UNSUPPORTED, "its PMU takes no samples%s; count it with perf stat",
                     pid == -1 ? "" : " of single tasks");
}

/* NULL if there is nothing to add to the errno value. */
static struct usp_error *find_cause(const struct event_spec *spec,
                                    const struct perf_event_attr *attr, int pid, int number)
{
    if (number == EACCES || number == EPERM)
        return explain_refusal(spec, attr, pid);
    if (number == ESRCH)
        return error_new(USP_ERROR_NOT_FOUND, "no process or thread %d; check ps", pid);
    if (number == ENOSYS)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "this kernel or sandbox has no perf events; they need CONFIG_PERF_EVENTS");
    if (number == EMFILE)
        return error_new(USP_ERROR_LIMIT, "too many open files; raise `ulimit -n`, or record "
                                          "fewer events, threads or CPUs");
    long highest_rate = read_number(0, "/proc/sys/kernel/perf_event_max_sample_rate");
    if (number == EINVAL && attr->freq && highest_rate && attr->sample_freq > (__u64)highest_rate)
        return error_new(USP_ERROR_USAGE,
                         "the kernel allows at most %ld samples a second; lower the rate, or "
                         "raise kernel.perf_event_max_sample_rate",
                         highest_rate);
    switch (spec->source) {
    case SOURCE_KPROBE:
        return explain_kprobe(spec, number);
    case SOURCE_UPROBE:
        return explain_uprobe(spec, attr, number);
    case SOURCE_COUNTER:
        return attr->type == PERF_TYPE_BREAKPOINT ? explain_breakpoint(attr, number)
                                                  : explain_counter(spec, attr, pid, number);
    default:
        return NULL;
    }
}

struct usp_error *event_spec_explain(const struct event_spec *spec,
                                     const struct perf_event_attr *attr, int pid, int number)
{
    struct usp_error *cause = find_cause(spec, attr, pid, number);
    return cause ? error_wrap(cause, "cannot open event '%s'", spec->name)
                 : error_system(number, "cannot open event '%s'", spec->name);
}
