/*
 * The kernel attaches a program to a tracepoint only once. A second event on that tracepoint, or
 * one whose predecessor is still being closed, gets a relay: a program that only jumps to the
 * first.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The kernel's limit. With this many, it answers E2BIG before it could ask for one more relay. */
#define MAX_PROGRAMS_ON_TRACEPOINT 64

/* A zeroed one is ready for use. It serves one program. */
struct relays {
    int fds[MAX_PROGRAMS_ON_TRACEPOINT];
    atomic_uint count; /* any thread may read this many */
    int jump_table;    /* open if there are any relays; the kernel empties it once it is closed */
};

/* Attaches `program`, or a relay to it, to a perf event. Returns the link, or -1 with errno. */
int relays_link(struct relays *relays, int program, int perf_event, uint64_t cookie);
void relays_free(struct relays *relays);
