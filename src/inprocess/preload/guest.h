/* A process that samples itself for a recorder. It starts no thread and keeps no descriptor. */
#pragma once

#include "inprocess/sampler/sampling_signal.h"

/* Joins the recording that the environment names, the first time. False if there is none. */
bool guest_join(sigaction_function *set_action);
/* False in a child that shares or has copied this memory without the C library's fork. */
bool guest_is_joined(void);
/* Samples the calling thread until it ends. */
void guest_add_thread(void);
/* Call when the process exits. */
void guest_count_blocked(void);
