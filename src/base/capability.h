#pragma once

#include <linux/capability.h>
#include <stdbool.h>

/* Whether this thread has one of the CAP_ constants in effect. */
bool has_capability(unsigned capability);
