#include "capture/attachment.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "capture/decoder.h"
#include "capture/opening_index.h"
#include "capture/plan.h"
#include "events/trial.h"

/* Where to open a perf event: `pid` is a thread, a cgroup's descriptor, or -1. */
struct place_to_open {
    int pid;
    unsigned long flags;
    const struct cpu_rings *rings;
    uint32_t serial;
};

struct attachment *attachment_new(struct capture *capture, struct live_event *event,
                                  struct target *target)
{
    struct attachment *attachment = malloc(sizeof(*attachment));
    if (attachment)
        *attachment = (struct attachment){capture,
                                          ++capture->last_serial,
                                          event,
                                          target,
                                          event ? event->wanted_rate : (struct sample_rate){0},
                                          .is_new = true};
    return attachment;
}

static bool is_slow_to_close(const struct attachment *attachment)
{
    return attachment->event && attachment->event->spec.source != SOURCE_COUNTER;
}

uint64_t attachment_lost(const struct attachment *attachment)
{
    uint64_t total = 0;
    if (!attachment->event || attachment->capture->programs)
        return 0;
    vector_each(opened, &attachment->opened) {
        struct {
            uint64_t value, lost;
        } counts;
        if (read(opened->fd, &counts, sizeof(counts)) == sizeof(counts))
            total += counts.lost;
    }
    return total;
}

void attachment_free(struct attachment *attachment, struct closer *closer)
{
    attachment->capture->lost_by_closed += attachment_lost(attachment);
    vector_each(opened, &attachment->opened) {
        if (is_slow_to_close(attachment))
            closer_close(closer, opened->fd);
        else
            close(opened->fd);
    }
    opening_index_retire(attachment->capture->openings, attachment->id);
    vector_free(&attachment->opened);
    map_free(&attachment->threads);
    free(attachment);
}

static struct perf_event_attr tracking_attr(void)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .mmap = true,
        .mmap2 = true,
        .build_id = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .ksymbol = true,
    };
}

static void ask_for_stack(const struct capture_options *options, struct perf_event_attr *attr)
{
    attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER;
    /* Asked for their period, software events would report every occurrence. */
    if (attr->freq)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (attr->type == PERF_TYPE_TRACEPOINT)
        attr->sample_type |= PERF_SAMPLE_RAW;
    /* Newer kernels refuse a user who may not see the kernel unless this is set too. */
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    attr->sample_regs_user = COPIED_REGISTERS;
    if (options->unwinder == CAPTURE_COPY) {
        attr->sample_type |= PERF_SAMPLE_STACK_USER;
        attr->sample_stack_user = options->copy_size;
        attr->exclude_callchain_user = true;
    }
}

static struct perf_event_attr sampling_attr(const struct attachment *attachment, size_t site,
                                            uint32_t serial)
{
    struct perf_event_attr attr = event_spec_attr(&attachment->event->spec, site);
    attr.freq = attachment->rate.frequency != 0;
    attr.sample_period = attachment->rate.frequency ?: attachment->rate.period;
    if (!attachment->capture->programs) {
        ask_for_stack(&attachment->capture->options, &attr);
        attr.read_format = attachment->capture->lacks_lost_counts ? 0 : PERF_FORMAT_LOST;
        return attr;
    }
    attr.sig_data = EVENT_TAG(attachment->event->id, serial);
    /* The kernel insists on this before a program may take the stack of a precise event. */
    if (attr.precise_ip)
        attr.sample_type = PERF_SAMPLE_CALLCHAIN;
    return attr;
}

static struct perf_event_attr attr_for(const struct attachment *attachment, size_t site,
                                       uint32_t serial)
{
    const struct capture *capture = attachment->capture;
    const struct target *target = attachment->target;
    struct perf_event_attr attr =
        attachment->event ? sampling_attr(attachment, site, serial) : tracking_attr();
    attr.disabled = true;
    if (target && !target_is_wide(target)) {
        attr.inherit = true;
        attr.inherit_thread = capture->options.no_inherit;
        attr.enable_on_exec =
            target_awaits_exec(target) && (!attachment->event || !capture->plan->wants_pause);
    }
    return attr;
}

/* Settles for less where the user left the choice open; false if nothing is left to give up. */
static bool ask_for_less(struct attachment *attachment, int number)
{
    if (!attachment->event || number == ESRCH)
        return false;
    struct capture *capture = attachment->capture;
    if (number == EINVAL && !capture->programs && !capture->lacks_lost_counts &&
        !can_sample((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                             .read_format = PERF_FORMAT_LOST})) {
        capture->lacks_lost_counts = true;
        return true;
    }
    struct event_spec *spec = &attachment->event->spec;
    if (spec->wants_most_precise && spec->attr.precise_ip &&
        (number == EOPNOTSUPP || number == EINVAL)) {
        spec->attr.precise_ip--;
        return true;
    }
    if (number != EACCES || spec->has_explicit_level || spec->attr.exclude_kernel ||
        spec->source != SOURCE_COUNTER || attachment->capture->programs)
        return false;
    spec->attr.exclude_kernel = spec->attr.exclude_hv = true;
    observer_notice(
        attachment->capture->options.observer,
        "%s leaves out time in the kernel, which needs sudo or kernel.perf_event_paranoid=1",
        spec->name);
    return true;
}

static struct usp_error *explain(const struct attachment *attachment,
                                 const struct perf_event_attr *attr,
                                 const struct place_to_open *place, int number)
{
    const struct event_spec tracking = {.name = (char *)"the process"};
    if (place->flags && number == ENOENT &&
        can_sample(event_spec_attr(&attachment->event->spec, 0)))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "cgroup %s has no perf_event controller; unmount that controller's "
                         "version 1 hierarchy if there is one, and wake it with: "
                         "echo +pids > /sys/fs/cgroup/cgroup.subtree_control",
                         attachment->target->name.path);
    return event_spec_explain(attachment->event ? &attachment->event->spec : &tracking, attr,
                              place->flags ? -1 : place->pid, number);
}

static struct usp_error *connect_event(struct attachment *attachment, int fd,
                                       const struct perf_event_attr *attr,
                                       const struct place_to_open *place)
{
    struct capture *capture = attachment->capture;
    if (!attachment->event)
        return ring_attach(&place->rings->tracking, fd);
    if (capture->programs && ioctl(fd, PERF_EVENT_IOC_SET_BPF, capture->programs->fds[ON_COUNTER]))
        return error_system(errno, "cannot attach to %s", attachment->event->spec.name);
    /* With a program, the event itself writes only its throttles. */
    TRY(ring_attach(capture->programs ? &place->rings->tracking : &place->rings->samples, fd));
    return opening_index_add(capture->openings, fd,
                             (struct opening){attachment->event->id, place->serial, attachment->id,
                                              attachment->rate.period, attr->sample_type});
}

static struct usp_error *open_site(struct attachment *attachment, size_t site,
                                   const struct place_to_open *place)
{
    struct perf_event_attr attr;
    AUTO_CLOSE int fd;
    int number;
    do {
        attr = attr_for(attachment, site, place->serial);
        fd = perf_open(&attr, place->pid, place->rings->cpu, place->flags);
        number = errno;
    } while (fd < 0 && ask_for_less(attachment, number));
    bool is_for_cpu = place->pid < 0 || place->flags;
    if (fd < 0 && number == (is_for_cpu ? ENODEV : ESRCH) &&
        !(is_for_cpu && cpu_is_online(place->rings->cpu)))
        return NULL;
    if (fd < 0)
        return explain(attachment, &attr, place, number);
    TRY(connect_event(attachment, fd, &attr, place));
    TRY_ALLOC(vector_push(&attachment->opened, (struct opened){fd, place->rings->cpu}));
    take_fd(&fd);
    return NULL;
}

static struct usp_error *open_at(struct attachment *attachment, const struct place_to_open *place)
{
    /* Tracking ignores -C: a library is mapped on one CPU and runs on another. */
    if (!attachment->event)
        return open_site(attachment, 0, place);
    const struct event_spec *spec = &attachment->event->spec;
    unsigned cpu = place->rings->cpu;
    for (size_t site = 0; site < spec->sites.count; site++)
        if (cpu_set_has(&attachment->capture->chosen_cpus, cpu) &&
            event_site_has_cpu(&spec->sites.items[site], cpu))
            TRY(open_site(attachment, site, place));
    return NULL;
}

/* A thread that is new since the last call may have inherited the event: the higher serial wins. */
struct usp_error *attachment_cover(struct attachment *attachment, const member_list *members,
                                   bool *has_grown)
{
    uint32_t serial = ++attachment->capture->last_serial;
    *has_grown = false;
    vector_each(member, members) {
        if (map_find(&attachment->threads, member->tid))
            continue;
        *has_grown = true;
        vector_each(rings, &attachment->capture->rings)
            TRY(open_at(attachment, &(struct place_to_open){member->tid, 0, rings, serial}));
        uint64_t flag = is_thread_asleep(member->pid, member->tid) ? 0 : MAY_BE_FORKING;
        uint64_t time = capture_now(attachment->capture) & ~MAY_BE_FORKING;
        TRY_ALLOC(map_put(&attachment->threads, member->tid, time | flag));
    }
    return NULL;
}

struct usp_error *attachment_cover_cpu(struct attachment *attachment, const struct cpu_rings *rings)
{
    size_t kept = 0;
    vector_each(opened, &attachment->opened) {
        if (opened->cpu == rings->cpu)
            close(opened->fd);
        else
            attachment->opened.items[kept++] = *opened;
    }
    attachment->opened.count = kept;
    int cgroup = attachment->target ? attachment->target->cgroup_fd : -1;
    return open_at(attachment,
                   &(struct place_to_open){cgroup, cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP, rings,
                                           attachment->id});
}

static struct usp_error *link_hook(struct attachment *attachment, int fd, int *link)
{
    const struct event_spec *spec = &attachment->event->spec;
    struct programs *programs = attachment->capture->programs;
    int program = programs->fds[spec->source == SOURCE_TRACEPOINT ? ON_TRACEPOINT : ON_PROBE];
    uint64_t tag = EVENT_TAG(attachment->event->id, attachment->id);
    /* Each probe has a trace event of its own, so only a tracepoint ever gets a relay. */
    *link = relays_link(&programs->relays, program, fd, tag);
    if (*link < 0 && errno == E2BIG) {
        closer_finish(&attachment->capture->plan->closer);
        *link = relays_link(&programs->relays, program, fd, tag);
    }
    if (*link < 0 && errno == E2BIG)
        return error_new(USP_ERROR_LIMIT,
                         "the tracepoint of %s has all the %d BPF programs that the kernel allows; "
                         "record it fewer times, or use --unwind copy",
                         spec->name, MAX_PROGRAMS_ON_TRACEPOINT);
    return *link < 0 ? error_system(errno, "cannot attach to %s", spec->name) : NULL;
}

/* The perf event stays disabled: the program runs on every CPU all the same. */
struct usp_error *attachment_hook(struct attachment *attachment, int32_t pid)
{
    const struct event_spec *spec = &attachment->event->spec;
    for (size_t site = 0; site < spec->sites.count; site++) {
        struct perf_event_attr attr = event_spec_attr(spec, site);
        attr.disabled = true;
        attr.freq = false;
        attr.sample_period = 1;
        AUTO_CLOSE int fd = perf_open(&attr, pid, pid < 0 ? sched_getcpu() : -1, 0);
        if (fd < 0)
            return event_spec_explain(spec, &attr, pid, errno);
        TRY_ALLOC(vector_reserve(&attachment->opened, attachment->opened.count + 1));
        int link;
        TRY(link_hook(attachment, fd, &link));
        attachment->opened.items[attachment->opened.count++] = (struct opened){link};
    }
    return NULL;
}

/* Twice, since a task that is being created can copy the old state and miss the first call. */
void attachment_set_enabled(struct attachment *attachment, bool is_enabled)
{
    if (event_is_hooked(attachment->capture, attachment->event))
        return;
    for (unsigned pass = 0; pass < 2; pass++)
        vector_each(opened, &attachment->opened)
            ioctl(opened->fd, is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}
