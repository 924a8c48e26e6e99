#include "inprocess/sampler/sampled_thread.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "inprocess/sampler/own_walker.h"

#define HANDLER_STACK_SIZE (64 << 10)
#define SLOT_RESERVED INT_MAX

/* One mapping: the handler's stack, this, the walker, and two arrays of frames. */
struct sampled_thread {
    _Alignas(64) struct slot *slot;
    size_t mapped_size;
    struct trigger trigger;
    struct channel *channel;
    size_t capacity;
    struct own_walker *walker;
    struct own_stack stack, sent; /* `sent` is what the harvester has */
    bool expects_late_signal;
    const ucontext_t *context;
    uint64_t time, weight;
    char name[THREAD_NAME_SIZE];
    char labels[MAX_LABELS_SIZE];
};

/* `owner` is 0 if free, the tid, or its negative while someone works on the thread. */
static struct slot {
    atomic_int owner;
    struct sampled_thread *thread;
} slots[MAX_SAMPLED_THREADS];
static atomic_uint slots_used;

_Thread_local const char *volatile thread_labels;
static _Thread_local unsigned own_slot_hint __attribute__((tls_model("initial-exec")));

/* The program's stack may be a fiber's or an alternate one, with little room to spare. */
void call_on_stack(struct sampled_thread *argument, void (*function)(struct sampled_thread *),
                   void *top) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".type call_on_stack, @function\n"
        "call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size call_on_stack, . - call_on_stack\n"
        ".popsection");

static void count_lost(struct sampled_thread *thread, enum loss_cause cause, uint64_t count)
{
    if (count)
        atomic_fetch_add_explicit(&thread->channel->lost[cause], count, memory_order_relaxed);
}

static bool send_bytes(struct sampled_thread *thread, enum message_kind kind, const void *data,
                       size_t size)
{
    return channel_put(thread->channel, thread->capacity, kind, thread->time,
                       (struct bytes){data, size}, (struct bytes){0});
}

static bool announce_region(void *context, const struct region_message *region)
{
    struct sampled_thread *thread = context;
    /* The number may have meant another region in the last stack. */
    thread->sent.depth = 0;
    return send_bytes(thread, MESSAGE_REGION, region,
                      offsetof(struct region_message, path) + strlen(region->path) + 1);
}

static bool send_if_changed(struct sampled_thread *thread, enum message_kind kind, char *sent,
                            const char *text)
{
    if (!strcmp(sent, text))
        return true;
    size_t size = strlen(text) + 1;
    if (!send_bytes(thread, kind, text, size))
        return false;
    memcpy(sent, text, size);
    return true;
}

static bool send_stack(struct sampled_thread *thread)
{
    struct own_stack stack = thread->stack, sent = thread->sent;
    uint32_t shared = 0;
    while (shared < MIN(stack.depth, sent.depth) &&
           stack.frames[stack.depth - 1 - shared] == sent.frames[sent.depth - 1 - shared])
        shared++;
    struct sample_message sample = {thread->weight, sched_getcpu(), stack.status, shared};
    struct bytes frames = {(const uint8_t *)stack.frames,
                           (stack.depth - shared) * sizeof(*stack.frames)};
    if (!channel_put(thread->channel, thread->capacity, MESSAGE_SAMPLE, thread->time,
                     (struct bytes){(const uint8_t *)&sample, sizeof(sample)}, frames))
        return false;
    thread->stack = sent;
    thread->sent = stack;
    return true;
}

static void take_sample(struct sampled_thread *thread)
{
    char name[THREAD_NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    thread->time = clock_now();
    if (send_if_changed(thread, MESSAGE_NAME, thread->name, name) &&
        send_if_changed(thread, MESSAGE_LABELS, thread->labels, thread_labels ?: "") &&
        own_walk(thread->walker, &thread->context->uc_mcontext, thread->time, &thread->stack) &&
        send_stack(thread))
        return;
    count_lost(thread, LOSS_RING_FULL, 1);
    /* A recorder that was killed has closed nothing. */
    struct channel *channel = thread->channel;
    if (channel->reader && kill(channel->reader, 0) && errno == ESRCH)
        channel->is_closed = true;
}

static bool try_to_hold(struct slot *slot, int32_t tid)
{
    return atomic_load_explicit(&slot->owner, memory_order_relaxed) == tid &&
           atomic_compare_exchange_strong(&slot->owner, &tid, -tid);
}

static struct slot *hold_own_slot(int32_t tid)
{
    if (try_to_hold(&slots[own_slot_hint], tid))
        return &slots[own_slot_hint];
    for (unsigned i = 0, count = slots_used; i < count; i++)
        if (try_to_hold(&slots[i], tid))
            return &slots[own_slot_hint = i];
    return NULL;
}

bool sample_this_thread(const siginfo_t *info, const ucontext_t *context)
{
    int32_t tid = gettid();
    bool is_from_event = info->si_code == POLL_IN;
    struct slot *slot = hold_own_slot(tid);
    if (!slot)
        return is_from_event || is_from_timer(info);
    struct sampled_thread *thread = slot->thread;
    uint64_t missed;
    thread->weight = trigger_take(&thread->trigger, info, &missed);
    bool has_event = !sampled_thread_has_timer(thread);
    bool is_ours = has_event ? is_from_event && (thread->weight || thread->expects_late_signal)
                             : is_from_timer(info);
    /* An overflow between this signal's delivery and now has sent a signal of its own. */
    thread->expects_late_signal = missed || (thread->weight && !is_from_event);
    count_lost(thread, LOSS_SIGNAL_BLOCKED, missed);
    /* A process may outlive its recorder. */
    if (atomic_load_explicit(&thread->channel->is_closed, memory_order_relaxed)) {
        trigger_close(&thread->trigger);
    } else if (thread->weight) {
        thread->context = context;
        call_on_stack(thread, take_sample, thread);
        /* Such a sample is of the handler itself, and to take it could starve the program. */
        thread->expects_late_signal |= trigger_skip_overrun(&thread->trigger);
    }
    atomic_store_explicit(&slot->owner, tid, memory_order_release);
    return is_ours;
}

static struct slot *reserve_slot(void)
{
    for (unsigned i = 0; i < MAX_SAMPLED_THREADS; i++) {
        int none = 0;
        if (atomic_load_explicit(&slots[i].owner, memory_order_relaxed) ||
            !atomic_compare_exchange_strong(&slots[i].owner, &none, SLOT_RESERVED))
            continue;
        for (unsigned used = slots_used; used <= i;)
            atomic_compare_exchange_weak(&slots_used, &used, i + 1);
        return &slots[i];
    }
    return NULL;
}

/* The child of a fork keeps the stack of the thread that forked, which need not be the first. */
static bool runs_on_first_stack(int32_t tid)
{
    if (tid != getpid())
        return false;
    return tid != gettid() || (uintptr_t)__builtin_frame_address(0) > (uintptr_t)pthread_self();
}

static struct sampled_thread *map_thread(int32_t tid, const struct sampling_settings *settings)
{
    size_t walker_size = (own_walker_size() + 63) & -64UL;
    size_t size = HANDLER_STACK_SIZE + sizeof(struct sampled_thread) + walker_size +
                  2 * sizeof(uint64_t) * settings->max_depth;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    struct sampled_thread *thread = (void *)(memory + HANDLER_STACK_SIZE);
    uint64_t *frames = (void *)((uint8_t *)(thread + 1) + walker_size);
    thread->mapped_size = size;
    thread->capacity = settings->channel_capacity;
    thread->walker = own_walker_place(thread + 1, runs_on_first_stack(tid),
                                      (struct region_listener){announce_region, thread});
    thread->stack = (struct own_stack){frames, settings->max_depth};
    thread->sent = (struct own_stack){frames + settings->max_depth, settings->max_depth};
    return thread;
}

static void unmap_thread(struct sampled_thread *thread)
{
    if (thread->slot)
        thread->slot->owner = 0;
    munmap((uint8_t *)thread - HANDLER_STACK_SIZE, thread->mapped_size);
}

int sampled_thread_start(int32_t tid, const struct sampling_settings *settings,
                         struct channel *channel, struct sampled_thread **started)
{
    struct sampled_thread *thread = map_thread(tid, settings);
    if (!thread)
        return errno;
    thread->channel = channel;
    thread->slot = reserve_slot();
    int number = thread->slot
                     ? trigger_open(&thread->trigger, tid, settings->period, settings->clock)
                     : EAGAIN;
    if (number) {
        unmap_thread(thread);
        return number;
    }
    thread->slot->thread = thread;
    thread->slot->owner = tid;
    if ((number = trigger_start(&thread->trigger)))
        sampled_thread_stop(thread);
    else
        *started = thread;
    return number;
}

static void hold(struct sampled_thread *thread)
{
    while (!try_to_hold(thread->slot, thread->trigger.tid))
        nanosleep(&(struct timespec){.tv_nsec = 50 * NS_PER_US}, NULL);
}

void sampled_thread_count_blocked(struct sampled_thread *thread)
{
    hold(thread);
    count_lost(thread, LOSS_SIGNAL_BLOCKED, trigger_skip_blocked(&thread->trigger));
    thread->expects_late_signal = true;
    thread->slot->owner = thread->trigger.tid;
}

void sampled_thread_stop(struct sampled_thread *thread)
{
    hold(thread);
    trigger_close(&thread->trigger);
    unmap_thread(thread);
}

bool sampled_thread_has_timer(const struct sampled_thread *thread)
{
    return !thread->trigger.ring;
}

void sampled_threads_forget(void)
{
    for (unsigned i = 0; i < slots_used; i++)
        slots[i].owner = 0;
    slots_used = 0;
}
