#include "inprocess/preload/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "inprocess/invitation.h"
#include "inprocess/sampler/loaded_code.h"

static struct invitation invitation;
static struct channel_owner process;
static atomic_int joined_pid;
static pthread_key_t thread_end;
static sigaction_function *set_signal_action;

static _Thread_local struct {
    struct sampled_thread *sampled;
    struct channel *channel;
} own __attribute__((tls_model("initial-exec")));

static bool read_invitation(void)
{
    static const char digits[] = "0123456789abcdef";
    const char *text = secure_getenv(INVITATION_VARIABLE);
    if (!text || strlen(text) != 2 * sizeof(invitation) || text[strspn(text, digits)])
        return false;
    for (size_t i = 0; i < sizeof(invitation); i++)
        ((uint8_t *)&invitation)[i] = (strchr(digits, text[2 * i]) - digits) << 4 |
                                      (strchr(digits, text[2 * i + 1]) - digits);
    return true;
}

/* Once the recorder has gone, anyone could listen under its name. */
static int connect_to_recorder(struct ucred *peer)
{
    struct sockaddr_un address;
    socklen_t size = invitation_address(&invitation, &address), peer_size = sizeof(*peer);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &peer_size))
        return -1;
    return peer->uid == invitation.recorder_user || peer->uid == geteuid() ? take_fd(&fd) : -1;
}

/* Growing a file beyond the limit on file sizes would raise SIGXFSZ. */
static int make_shared_memory(size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < size)
        return -1;
    AUTO_CLOSE int fd = memfd_create("unspool-samples", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
        return -1;
    return take_fd(&fd);
}

static bool greet(int recorder, int memory, const struct channel_owner *owner)
{
    struct greeting greeting = {
        {invitation.token[0], invitation.token[1]}, *owner, sampled_thread_has_timer(own.sampled)};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(memory))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof(greeting)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(memory)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &memory, sizeof(memory));
    return sendmsg(recorder, &message, MSG_NOSIGNAL) > 0;
}

static void leave_thread(void *unused)
{
    (void)unused;
    if (!guest_is_joined() || !own.channel)
        return;
    if (own.sampled) {
        sampled_thread_count_blocked(own.sampled);
        sampled_thread_stop(TAKE(own.sampled));
    }
    own.channel->is_closed = true;
    munmap(TAKE(own.channel), channel_size(invitation.settings.channel_capacity));
}

static void start_sampling(void)
{
    size_t size = channel_size(invitation.settings.channel_capacity);
    struct channel_owner owner = process;
    owner.time = clock_now();
    owner.tid = gettid();
    struct ucred peer = {0};
    AUTO_CLOSE int recorder = connect_to_recorder(&peer);
    AUTO_CLOSE int memory = recorder < 0 ? -1 : make_shared_memory(size);
    void *channel =
        memory < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (channel == MAP_FAILED)
        return;
    madvise(own.channel = channel, size, MADV_DONTFORK);
    own.channel->reader = peer.pid;
    if (sampled_thread_start(owner.tid, &invitation.settings, own.channel, &own.sampled) ||
        !greet(recorder, memory, &owner) || pthread_setspecific(thread_end, own.channel))
        leave_thread(NULL);
}

void guest_add_thread(void)
{
    int number = errno, cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (guest_is_joined() && !own.channel)
        start_sampling();
    pthread_setcancelstate(cancellation, NULL);
    errno = number;
}

static void begin_process(enum process_origin origin)
{
    process = (struct channel_owner){
        .process_start = clock_now(), .pid = getpid(), .parent_pid = getppid(), .origin = origin};
    prctl(PR_GET_NAME, process.process_name);
    joined_pid = process.pid;
    guest_add_thread();
}

static void rejoin_in_child(void)
{
    sampled_threads_forget();
    own.sampled = NULL;
    own.channel = NULL;
    if (invitation.only_children_of)
        sampling_signal_release(set_signal_action);
    else
        begin_process(PROCESS_FORKED);
}

bool guest_join(sigaction_function *set_action)
{
    static atomic_bool has_tried;
    if (atomic_exchange(&has_tried, true))
        return guest_is_joined();
    set_signal_action = set_action;
    if (!read_invitation() ||
        (invitation.only_children_of && invitation.only_children_of != getppid()) ||
        !loaded_code_prepare() || pthread_key_create(&thread_end, leave_thread) ||
        pthread_atfork(NULL, NULL, rejoin_in_child) || sampling_signal_claim(set_action))
        return false;
    begin_process(PROCESS_EXECUTED);
    return true;
}

bool guest_is_joined(void)
{
    return joined_pid == getpid();
}

void guest_count_blocked(void)
{
    if (guest_is_joined() && own.sampled)
        sampled_thread_count_blocked(own.sampled);
}
