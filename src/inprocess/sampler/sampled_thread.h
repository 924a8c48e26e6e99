/* The threads of this process that sample themselves, each into a channel of its own. */
#pragma once

#include <ucontext.h>

#include "inprocess/sampler/channel.h"
#include "inprocess/sampler/trigger.h"

#define MAX_SAMPLED_THREADS 16384

struct sampled_thread;

struct sampling_settings {
    uint64_t period; /* ns */
    uint64_t channel_capacity;
    uint32_t max_depth;
    uint32_t clock; /* enum usp_clock */
};

/* The calling thread's "key=value" lines, or NULL. Its signal handler may read them at any time. */
extern _Thread_local const char *volatile thread_labels __attribute__((tls_model("initial-exec")));

/* Any thread may start and stop any other. Returns 0 or an errno value; ESRCH if it has ended. */
int sampled_thread_start(int32_t tid, const struct sampling_settings *settings,
                         struct channel *channel, struct sampled_thread **started);
/* Once this returns, nothing more is written to the channel. */
void sampled_thread_stop(struct sampled_thread *thread);
/* Counts as lost the samples that the thread has left waiting behind a blocked signal. */
void sampled_thread_count_blocked(struct sampled_thread *thread);
bool sampled_thread_has_timer(const struct sampled_thread *thread);

/* Call in the child of a fork, which inherits no thread's memory or trigger. */
void sampled_threads_forget(void);

/* The signal handler's work. False for a signal that no trigger sent. */
bool sample_this_thread(const siginfo_t *info, const ucontext_t *context);
