/* The recorder's own thread. It flushes, follows CPUs, and notices when the recording is over. */
#pragma once

#include "record/state.h"

MUST_USE struct usp_error *keeper_start(struct recorder *recorder);
/* Leaves what ended it early, if anything, in recorder->failure. */
void keeper_stop(struct recorder *recorder);
