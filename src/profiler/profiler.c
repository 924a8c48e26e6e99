#include "profiler/profiler.h"

#include "base/thread.h"
#include "inprocess/sampler/loaded_code.h"
#include "inprocess/sampler/sampling_signal.h"
#include "profiler/history.h"
#include "profiler/jit_registry.h"
#include "profiler/own_threads.h"
#include "profiler/registered_names.h"
#include "record/properties.h"

#define DRAIN_INTERVAL (10 * NS_PER_MS)
/* With the wait for names, samples reach the sink within a second. */
#define FLUSH_INTERVAL (450 * NS_PER_MS)
/* Looking for threads takes at most one part in so many of a processor. */
#define SCAN_BACKOFF 100
/* A handler may be preempted between reading the clock and sending its sample. */
#define SAMPLE_LATENESS (500 * NS_PER_MS)

struct profiler {
    struct history *history;
    struct collector collector;
    struct capture_consumer encoder, consumer; /* the collector's, and the one in front of it */
    pthread_mutex_t stop_mutex;
    pthread_t thread;
    bool has_thread, is_sampling;

    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t stop_wanted;
    bool is_stopping;
    struct usp_error *failure;
    struct own_threads threads;
    struct registered_names jit;
    struct map generated_binaries; /* a set */
    VECTOR(struct frame) frames;
    uint64_t next_scan, next_flush;
};

static atomic_bool is_running;

static struct usp_error *on_sample(void *collector, unsigned lane, const struct sample *given)
{
    struct profiler *profiler = CONTAINER_OF(collector, struct profiler, collector);
    if (!profiler->generated_binaries.count)
        return profiler->encoder.sample(collector, lane, given);
    struct sample sample = *given;
    TRY_ALLOC(vector_reserve(&profiler->frames, sample.depth));
    sample.frames = profiler->frames.items;
    for (uint32_t i = 0; i < sample.depth; i++) {
        struct frame *frame = &profiler->frames.items[i];
        *frame = given->frames[i];
        bool is_named = !map_find(&profiler->generated_binaries, frame->binary);
        if (!is_named)
            TRY(registered_names_apply(&profiler->jit, frame, sample.time, &is_named));
        if (!is_named)
            frame->offset = profiler->encoder.jit_offset(collector, frame->binary,
                                                         frame_lookup_offset(frame), sample.time) +
                            frame->is_return;
    }
    return profiler->encoder.sample(collector, lane, &sample);
}

/* on_sample asks the registry first. */
static uint64_t keep_address(void *context, uint32_t binary, uint64_t address, uint64_t time)
{
    (void)context, (void)binary, (void)time;
    return address;
}

static struct usp_error *on_binary(void *collector, const struct mapped_file *mapped,
                                   const struct mapped_binary *binary)
{
    struct profiler *profiler = CONTAINER_OF(collector, struct profiler, collector);
    if (binary->info->kind == BINARY_JIT)
        TRY_ALLOC(map_put(&profiler->generated_binaries, binary->info->id, 1));
    return profiler->encoder.binary(collector, mapped, binary);
}

/* Names that came since the last flush go out with this one. */
static struct usp_error *flush(struct profiler *profiler, bool prepares_cut)
{
    if (prepares_cut)
        history_ask_for_cut(profiler->history);
    TRY(profiler->encoder.flush(&profiler->collector, 0));
    return spool_source_flush(profiler->collector.source);
}

static struct usp_error *tick(struct profiler *profiler)
{
    uint64_t now = clock_now();
    if (now >= profiler->next_scan) {
        uint64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID);
        size_t known = profiler->threads.threads.count;
        TRY(own_threads_scan(&profiler->threads));
        used = clock_read(CLOCK_THREAD_CPUTIME_ID) - used;
        bool is_steady = known == profiler->threads.threads.count;
        profiler->next_scan = now + (is_steady ? MIN(used * SCAN_BACKOFF, FLUSH_INTERVAL) : 0);
    }
    /* The program may have installed a handler of its own since. */
    sampling_signal_claim(sigaction);
    TRY(harvester_drain(profiler->threads.harvester));
    registered_names_forget(&profiler->jit, now - MIN(now, SAMPLE_LATENESS));
    if (now < profiler->next_flush)
        return NULL;
    profiler->next_flush = now + FLUSH_INTERVAL;
    bool cuts = history_is_due_for_cut(profiler->history);
    TRY(flush(profiler, cuts));
    if (cuts)
        history_cut(profiler->history, false);
    return NULL;
}

static void *run(void *argument)
{
    struct profiler *profiler = argument;
    HOLD(&profiler->mutex);
    while (!profiler->is_stopping && !(profiler->failure = tick(profiler)))
        condition_wait_until(&profiler->stop_wanted, &profiler->mutex,
                             clock_now() + DRAIN_INTERVAL);
    own_threads_stop(&profiler->threads);
    return NULL;
}

static struct usp_error *assemble(struct profiler *profiler, const struct profiler_options *options)
{
    struct collector *collector = &profiler->collector;
    const struct recorder_options like = {
        .binaries.observer = options->observer,
        .names = {.policy = options->policy,
                  .observer = options->observer,
                  .expects_no_kernel_frames = true},
    };
    TRY_ALLOC(profiler->history = history_new(options->history_size, options->sink));
    TRY(collector_init(collector, history_sink(profiler->history), SPOOL_DEFAULT_LEVEL,
                       &like.binaries, &like.names));
    TRY(collector_add_lanes(collector, 1));
    TRY(describe_recording(collector->source, &like, UNWIND_IN_PROCESS, clock_now()));
    TRY(spool_define_event(collector->source,
                           &(struct event_info){0, EVENT_CLOCK, "cpu-clock", options->frequency}));
    profiler->jit = (struct registered_names){collector->binaries, collector->source,
                                              options->policy != SYMBOLS_ALL};
    profiler->consumer = profiler->encoder = collector_consumer(collector);
    profiler->consumer.sample = on_sample;
    profiler->consumer.jit_offset = keep_address;
    profiler->consumer.binary = on_binary;
    profiler->threads = (struct own_threads){
        {NS_PER_SECOND / options->frequency,
         channel_capacity_for(DEFAULT_CHANNEL_CAPACITY, options->max_depth), options->max_depth,
         options->clock},
        .observer = options->observer,
    };
    return harvester_new(collector->binaries, &profiler->consumer, &profiler->threads.harvester);
}

static void forget_in_child(void)
{
    if (!atomic_exchange(&is_running, false))
        return;
    sampled_threads_forget();
    sampling_signal_release(sigaction);
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Programs that take their signals by sigwait or signalfd would get an empty profile. */
static void tell_if_blocked(const struct observer *observer)
{
    sigset_t blocked;
    if (!pthread_sigmask(SIG_BLOCK, NULL, &blocked) && sigismember(&blocked, SAMPLING_SIGNAL))
        observer_notice(observer, "this thread blocks SIGURG, so it and the threads that it starts "
                                  "are not sampled; leave that signal out of its mask");
}

static struct usp_error *begin_sampling(struct profiler *profiler)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    if (!loaded_code_prepare())
        return error_new(USP_ERROR_UNSUPPORTED, "self-profiling needs glibc 2.35 or later");
    if (atomic_exchange(&is_running, true))
        return error_new(USP_ERROR_USAGE,
                         "this process is profiling itself already; stop that first");
    profiler->is_sampling = true;
    jit_registry_watch(true);
    int number = sampling_signal_claim(sigaction);
    if (number)
        return error_system(number, "cannot handle SIGURG");
    tell_if_blocked(profiler->threads.observer);
    TRY(own_threads_add_this(&profiler->threads));
    TRY(own_threads_scan(&profiler->threads));
    TRY(thread_start(&profiler->thread, "usp-profiler", run, profiler));
    profiler->has_thread = true;
    return NULL;
}

struct usp_error *profiler_start(const struct profiler_options *options, struct profiler **started)
{
    AUTO(profiler) *profiler = malloc(sizeof(*profiler));
    TRY_ALLOC(profiler);
    *profiler = (struct profiler){.stop_mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .stop_wanted = PTHREAD_COND_INITIALIZER};
    TRY(assemble(profiler, options));
    TRY(begin_sampling(profiler));
    *started = TAKE(profiler);
    return NULL;
}

static struct usp_error *check_health(const struct profiler *profiler)
{
    return profiler->failure ? error_copy(profiler->failure) : NULL;
}

struct usp_error *profiler_add_this_thread(struct profiler *profiler)
{
    HOLD(&profiler->mutex);
    TRY(check_health(profiler));
    return profiler->is_stopping ? NULL : own_threads_add_this(&profiler->threads);
}

static struct usp_error *finish_names(struct profiler *profiler)
{
    TRY(symbolizer_wait(profiler->collector.symbolizer, NAMING_EVERYTHING, NO_DEADLINE));
    return spool_source_flush(profiler->collector.source);
}

static struct usp_error *copy_samples(struct profiler *profiler, bool resets, chunk_list *chunks)
{
    HOLD(&profiler->mutex);
    TRY(check_health(profiler));
    own_threads_count_blocked(&profiler->threads);
    TRY(harvester_drain(profiler->threads.harvester));
    TRY(flush(profiler, resets));
    TRY(history_copy_samples(profiler->history, chunks));
    if (resets)
        history_cut(profiler->history, true);
    return NULL;
}

struct usp_error *profiler_snapshot(struct profiler *profiler, bool resets, struct chunk_sink *sink)
{
    CLEANUP(chunk_list_free) chunk_list definitions = {0}, samples = {0};
    TRY(copy_samples(profiler, resets, &samples));
    /* This and the sink can take long, and the channels have to be drained meanwhile. */
    TRY(finish_names(profiler));
    TRY(history_copy_definitions(profiler->history, &definitions));
    vector_each(chunk, &definitions)
        TRY(sink->put(sink, *chunk));
    vector_each(chunk, &samples)
        TRY(sink->put(sink, *chunk));
    return NULL;
}

static struct usp_error *end_sampling(struct profiler *profiler)
{
    if (profiler->has_thread) {
        pthread_mutex_lock(&profiler->mutex);
        profiler->is_stopping = true;
        pthread_cond_signal(&profiler->stop_wanted);
        pthread_mutex_unlock(&profiler->mutex);
        pthread_join(profiler->thread, NULL);
        profiler->has_thread = false;
    }
    HOLD(&profiler->mutex);
    if (!profiler->is_sampling)
        return check_health(profiler);
    own_threads_stop(&profiler->threads);
    sampling_signal_release(sigaction);
    if (!profiler->failure)
        profiler->failure = harvester_drain(profiler->threads.harvester) ?: flush(profiler, false);
    jit_registry_watch(false);
    profiler->is_sampling = false;
    is_running = false;
    return check_health(profiler);
}

struct usp_error *profiler_stop(struct profiler *profiler)
{
    HOLD(&profiler->stop_mutex);
    TRY(end_sampling(profiler));
    return finish_names(profiler);
}

void profiler_free(struct profiler *profiler)
{
    if (!profiler)
        return;
    error_discard(end_sampling(profiler));
    harvester_free(profiler->threads.harvester);
    collector_free(&profiler->collector);
    history_free(profiler->history);
    registered_names_free(&profiler->jit);
    map_free(&profiler->generated_binaries);
    vector_free(&profiler->frames);
    usp_error_free(profiler->failure);
    free(profiler);
}
