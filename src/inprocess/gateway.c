#include "inprocess/gateway.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "inprocess/harvester.h"
#include "inprocess/preloading.h"
#include "inprocess/timer_notice.h"

#define DRAIN_INTERVAL (10 * NS_PER_MS)
#define END_CHECK_INTERVAL (200 * NS_PER_MS)
#define GREETING_PATIENCE (10 * NS_PER_SECOND)
#define MAX_WAITING_CALLERS 256
#define MAX_CHANNEL_CAPACITY (256u << 20)
/* Below this, starting and ending processes can account for what was not sampled. */
#define NOTICEABLE_TIME (100 * NS_PER_MS)

/* One that has connected, and has yet to send its greeting. */
struct caller {
    int fd;
    uint64_t deadline;
};

struct gateway {
    struct invitation invitation;
    struct preloading preloading;
    struct capture_consumer consumer;
    const struct observer *observer;
    struct event_status event;
    uint64_t children_time; /* before the command */
    int listener;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t stop_wanted;
    bool is_stopping, is_paused, has_told_of_timers;
    struct usp_error *failure;
    struct harvester *harvester; /* NULL once it has stopped */
    VECTOR(struct caller) callers;
    uint64_t thread_count;
};

/* Pids are taken from the kernel, since the caller may count them in another namespace. */
static struct usp_error *admit(struct gateway *gateway, int caller, struct greeting *greeting,
                               int memory)
{
    size_t capacity = gateway->invitation.settings.channel_capacity;
    struct stat status;
    struct ucred peer;
    socklen_t size = sizeof(peer);
    int seals = fcntl(memory, F_GET_SEALS);
    if ((greeting->token[0] ^ gateway->invitation.token[0]) |
            (greeting->token[1] ^ gateway->invitation.token[1]) ||
        getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid <= 0 || seals < 0 ||
        !(seals & F_SEAL_SHRINK) || fstat(memory, &status) ||
        (uint64_t)status.st_size != channel_size(capacity))
        return NULL;
    void *channel = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (channel == MAP_FAILED)
        return gateway->consumer.note(
            gateway->consumer.context,
            &(struct note){NOTE_LOSS, clock_now(), NOTE_ANY_EVENT, CPU_UNKNOWN, LOSS_TRACKING, 1});
    struct channel_owner *owner = &greeting->owner;
    owner->tid = owner->tid == owner->pid ? peer.pid : owner->tid;
    owner->pid = peer.pid;
    gateway->thread_count++;
    if (greeting->has_timer && !gateway->has_told_of_timers) {
        gateway->has_told_of_timers = true;
        tell_of_timers(gateway->observer, &gateway->invitation.settings);
    }
    return harvester_add(gateway->harvester, owner, channel, capacity);
}

static struct usp_error *hear(struct gateway *gateway, int caller, bool *is_silent)
{
    struct greeting greeting;
    int fds[2] = {-1, -1}; /* padding leaves room for a second */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof(greeting)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(caller, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    *is_silent = size < 0 && errno == EAGAIN;
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), MIN(rights->cmsg_len - CMSG_LEN(0), sizeof(fds)));
    AUTO_CLOSE int memory = fds[0];
    auto_close(&fds[1]);
    return size == sizeof(greeting) ? admit(gateway, caller, &greeting, memory) : NULL;
}

static struct usp_error *answer(struct gateway *gateway, struct caller caller)
{
    AUTO_CLOSE int fd = caller.fd;
    bool is_silent;
    TRY(hear(gateway, fd, &is_silent));
    if (is_silent && clock_now() < caller.deadline &&
        gateway->callers.count < MAX_WAITING_CALLERS) {
        TRY_ALLOC(vector_push(&gateway->callers, caller));
        take_fd(&fd);
    }
    return NULL;
}

/* In the order in which they connected, so that an exec follows its fork. */
static struct usp_error *catch_up(struct gateway *gateway)
{
    for (size_t count = gateway->callers.count; count; count--) {
        struct caller caller = gateway->callers.items[0];
        vector_drop_first(&gateway->callers, 1);
        TRY(answer(gateway, caller));
    }
    for (int count = 0, fd;
         count < SOMAXCONN && (fd = accept4(gateway->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         count++)
        TRY(answer(gateway, (struct caller){fd, clock_now() + GREETING_PATIENCE}));
    return harvester_drain(gateway->harvester);
}

static void *run(void *argument)
{
    struct gateway *gateway = argument;
    HOLD(&gateway->mutex);
    for (uint64_t next_check = 0; !gateway->is_stopping && !gateway->failure;) {
        uint64_t now = clock_now();
        if (now >= next_check) {
            next_check = now + END_CHECK_INTERVAL;
            harvester_find_ended(gateway->harvester);
        }
        if (!(gateway->failure = catch_up(gateway)))
            condition_wait_until(&gateway->stop_wanted, &gateway->mutex,
                                 clock_now() + DRAIN_INTERVAL);
    }
    return NULL;
}

/* Of those that have been waited for, outside the kernel. */
static uint64_t time_of_children(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_utime.tv_sec * NS_PER_SECOND + usage.ru_utime.tv_usec * NS_PER_US;
}

static struct usp_error *invite(struct gateway *gateway, const struct gateway_options *options)
{
    const uint64_t shortest = NS_PER_SECOND / MAX_SAMPLING_FREQUENCY;
    struct sample_rate rate = options->rate;
    if (rate.frequency > MAX_SAMPLING_FREQUENCY || (rate.period && rate.period < shortest)) {
        rate = (struct sample_rate){.frequency = MAX_SAMPLING_FREQUENCY};
        observer_notice(options->observer,
                        "%s is sampled at %d Hz, the most for --unwind in-process",
                        options->event_name, MAX_SAMPLING_FREQUENCY);
    }
    gateway->event = (struct event_status){0, options->event_name, rate};
    uint32_t depth = MIN(options->max_depth, MAX_STACK_DEPTH);
    size_t capacity = MIN(options->ring_size ?: DEFAULT_CHANNEL_CAPACITY, MAX_CHANNEL_CAPACITY);
    struct invitation *invitation = &gateway->invitation;
    *invitation = (struct invitation){
        .settings = {rate.period ?: NS_PER_SECOND / rate.frequency,
                     channel_capacity_for(capacity, depth), depth, USP_CLOCK_AUTO},
        .recorder_user = geteuid(),
        .only_children_of = options->no_inherit ? getpid() : 0,
    };
    if (getentropy(invitation, offsetof(struct invitation, settings)))
        return error_system(errno, "cannot get random bytes");
    struct sockaddr_un address;
    socklen_t size = invitation_address(invitation, &address);
    gateway->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (gateway->listener < 0 || bind(gateway->listener, (struct sockaddr *)&address, size) ||
        listen(gateway->listener, SOMAXCONN))
        return error_system(errno, "cannot listen for the command's samples");
    return preloading_prepare(&gateway->preloading, invitation, options->environment);
}

struct usp_error *gateway_new(const struct gateway_options *options, struct binary_set *binaries,
                              const struct capture_consumer *consumer, struct gateway **result)
{
    AUTO(gateway) *gateway = malloc(sizeof(*gateway));
    TRY_ALLOC(gateway);
    *gateway = (struct gateway){.preloading = NO_PRELOADING,
                                .consumer = *consumer,
                                .observer = options->observer,
                                .children_time = time_of_children(),
                                .listener = -1,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .stop_wanted = PTHREAD_COND_INITIALIZER};
    TRY(invite(gateway, options));
    struct event_status *event = &gateway->event;
    TRY_ALLOC(event->name = arena_strdup(&gateway->preloading.texts, event->name));
    TRY(consumer->event(consumer->context,
                        &(struct event_info){0, EVENT_CLOCK, event->name, event->rate.frequency,
                                             event->rate.period}));
    TRY(harvester_new(binaries, &gateway->consumer, &gateway->harvester));
    TRY(thread_start(&gateway->thread, "usp-gateway", run, gateway));
    gateway->has_thread = true;
    *result = TAKE(gateway);
    return NULL;
}

static void end_thread(struct gateway *gateway)
{
    if (!gateway->has_thread)
        return;
    pthread_mutex_lock(&gateway->mutex);
    gateway->is_stopping = true;
    pthread_cond_signal(&gateway->stop_wanted);
    pthread_mutex_unlock(&gateway->mutex);
    pthread_join(gateway->thread, NULL);
    gateway->has_thread = false;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    end_thread(gateway);
    harvester_free(gateway->harvester);
    vector_each(caller, &gateway->callers)
        close(caller->fd);
    vector_free(&gateway->callers);
    auto_close(&gateway->listener);
    preloading_free(&gateway->preloading);
    usp_error_free(gateway->failure);
    free(gateway);
}

char *const *gateway_environment(const struct gateway *gateway)
{
    return gateway->preloading.environment.items;
}

struct usp_error *gateway_flush(struct gateway *gateway)
{
    HOLD(&gateway->mutex);
    if (gateway->harvester && !gateway->failure)
        gateway->failure =
            catch_up(gateway) ?: gateway->consumer.flush(gateway->consumer.context, 0);
    return gateway->failure ? error_copy(gateway->failure) : NULL;
}

struct usp_error *gateway_set_paused(struct gateway *gateway, bool is_paused)
{
    HOLD(&gateway->mutex);
    if (!gateway->harvester || is_paused == gateway->is_paused)
        return NULL;
    TRY(catch_up(gateway));
    gateway->is_paused = is_paused;
    harvester_skip_until(gateway->harvester, is_paused ? NO_DEADLINE : clock_now());
    return NULL;
}

struct usp_error *gateway_get_status(struct gateway *gateway, struct capture_status *status)
{
    HOLD(&gateway->mutex);
    status->is_paused = gateway->is_paused;
    TRY_ALLOC(vector_push(&status->events, gateway->event));
    return NULL;
}

/* A process that takes no preloaded library never calls, so only its time gives it away. */
static void tell_of_absentees(const struct gateway *gateway)
{
    uint64_t used = time_of_children() - gateway->children_time;
    uint64_t sampled = harvester_sampled_time(gateway->harvester);
    uint64_t excused = gateway->thread_count * gateway->invitation.settings.period;
    if (!gateway->invitation.only_children_of && used > NOTICEABLE_TIME + excused + sampled * 5 / 4)
        observer_notice(gateway->observer,
                        "only %.2f s of the command's %.2f s were sampled: --unwind in-process "
                        "misses static, set-uid and very short programs, and those that clear "
                        "their environment; use --unwind kernel or copy",
                        (double)sampled / NS_PER_SECOND, (double)used / NS_PER_SECOND);
}

struct usp_error *gateway_stop(struct gateway *gateway)
{
    end_thread(gateway);
    TRY(gateway_flush(gateway));
    HOLD(&gateway->mutex);
    if (gateway->harvester)
        tell_of_absentees(gateway);
    harvester_free(TAKE(gateway->harvester));
    auto_close(&gateway->listener);
    return NULL;
}
