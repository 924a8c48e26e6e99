#include "record/diagnosis.h"

#include <errno.h>
#include <sched.h>
#include <sys/wait.h>

#include "base/capability.h"
#include "base/io.h"
#include "capture/kernel_support.h"
#include "capture/ring.h"
#include "record/recorder.h"

struct trial {
    const char *name, *purpose;
    struct usp_error *(*run)(const struct trial *trial);
    const char *subject;
    enum unwinder unwinder;
};

static struct usp_error *try_recording(const struct trial *trial)
{
    static char *const command[] = {(char *)"true", NULL};
    struct change event = {CHANGE_ADD_EVENT, trial->subject};
    struct recorder_options options = {
        trial->unwinder, {&event, 1}, .command = {command}, .names.policy = SYMBOLS_NONE};
    AUTO(hub) *hub = NULL;
    AUTO(recorder) *recorder = NULL;
    TRY(hub_new(&(struct hub_options){0}, &hub));
    TRY(recorder_start(&options, hub, &recorder));
    waitpid(recorder_command(recorder), NULL, 0);
    return recorder_stop(recorder, NULL);
}

/* An event that counts nothing and is never enabled needs the same permission as -a. */
static struct usp_error *try_whole_machine(const struct trial *trial)
{
    struct event_spec spec = {
        (char *)trial->subject,
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = true}};
    AUTO_CLOSE int fd = perf_open(&spec.attr, -1, sched_getcpu(), 0);
    return fd < 0 ? event_spec_explain(&spec, &spec.attr, -1, errno) : NULL;
}

/* A real probe would change code that other processes run. */
static struct usp_error *check_probes(const struct trial *trial)
{
    if (read_number(-1, "/sys/bus/event_source/devices/%s/type", trial->subject) < 0)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "this kernel has none; boot one built with CONFIG_%cPROBE_EVENTS=y",
                         *trial->subject == 'u' ? 'U' : 'K');
    if (!has_capability(CAP_SYS_ADMIN))
        return error_new(USP_ERROR_PERMISSION, "probes need CAP_SYS_ADMIN; use sudo");
    return check_kernel_unwinding();
}

/* Hidden addresses read as 0. So do those of the per-CPU variables, which come first. */
static struct usp_error *check_kernel_names(const struct trial *trial)
{
    AUTO_FCLOSE FILE *list = fopen(trial->subject, "re");
    if (!list)
        return error_system(errno, "cannot read %s (give record a copy with --kallsyms)",
                            trial->subject);
    for (char line[1024], *rest; fgets(line, sizeof(line), list);) {
        if (strtoull(line, &rest, 16))
            return NULL;
        if (!strncmp(rest, " T ", 3))
            break;
    }
    return error_new(USP_ERROR_PERMISSION, "%s hides its addresses; %s", trial->subject,
                     has_capability(CAP_SYSLOG) ? "run `sudo sysctl kernel.kptr_restrict=1`"
                                                : "use sudo, or grant CAP_SYSLOG");
}

static struct usp_error *check_rate(const struct trial *trial)
{
    long most = read_number(DEFAULT_FREQUENCY, "/proc/sys/kernel/%s", trial->subject);
    return most >= DEFAULT_FREQUENCY
               ? NULL
               : error_new(USP_ERROR_LIMIT,
                           "the kernel allows %ld Hz; run `sudo sysctl kernel.%s=100000`", most,
                           trial->subject);
}

static const struct trial trials[] = {
    {"unwind-kernel", "whole stacks, walked in the kernel", try_recording, "cpu-clock",
     UNWIND_KERNEL},
    {"unwind-in-process", "whole stacks of a command, without privileges", try_recording,
     "cpu-clock", UNWIND_IN_PROCESS},
    {"unwind-copy", "stacks from copies, without BPF", try_recording, "cpu-clock", UNWIND_COPY},
    {"unwind-fp", "stacks by frame pointer", try_recording, "cpu-clock", UNWIND_FP},
    {"default-rate", "4000 samples a second", check_rate, "perf_event_max_sample_rate"},
    {"kernel-time", "samples in the kernel", try_recording, "cpu-clock:k", UNWIND_FP},
    {"kernel-names", "names of kernel functions", check_kernel_names, "/proc/kallsyms"},
    {"hardware-counters", "-e cycles and the like", try_recording, "cycles", UNWIND_FP},
    {"tracepoints", "-e sched:sched_switch and the like", try_recording, "sched:sched_switch",
     UNWIND_FP},
    {"uprobes", "-e uprobe:, uretprobe: and usdt:", check_probes, "uprobe"},
    {"kprobes", "-e kprobe:", check_probes, "kprobe"},
    {"off-cpu", "--off-cpu", try_recording, OFF_CPU_EVENT_NAME, UNWIND_KERNEL},
    {"whole-machine", "-a, -C and --cgroup", try_whole_machine, "-a"},
};

struct usp_error *diagnose(finding_list *findings)
{
    TRY_ALLOC(vector_reserve(findings, findings->count + ARRAY_SIZE(trials)));
    for (const struct trial *trial = trials; trial < trials + ARRAY_SIZE(trials); trial++)
        findings->items[findings->count++] =
            (struct finding){trial->name, trial->purpose, trial->run(trial)};
    return NULL;
}

void findings_free(finding_list *findings)
{
    vector_each(finding, findings)
        usp_error_free(finding->problem);
    vector_free(findings);
}
