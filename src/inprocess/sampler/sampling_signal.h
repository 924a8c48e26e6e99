/* Shares SAMPLING_SIGNAL with the program, whose own handler still gets the program's signals. */
#pragma once

#include "inprocess/sampler/trigger.h"

typedef int sigaction_function(int signal, const struct sigaction *action, struct sigaction *old);

/*
 * Installs the sampler's handler in front of the present one, unless it is there already. Returns
 * 0 or an errno value. `set_action` is sigaction, or what that was before it was interposed.
 */
int sampling_signal_claim(sigaction_function *set_action);
/* Puts the program's handler back. */
void sampling_signal_release(sigaction_function *set_action);

/* Acts as sigaction would for the signal, on the handler behind the sampler's. */
void sampling_signal_exchange(const struct sigaction *action, struct sigaction *old);
bool sampling_signal_has_other_handler(void);
