/*
 * How preloaded processes reach their recorder. An environment variable holds the invitation in
 * hexadecimal. Each thread connects once, and sends a greeting with the memfd of its channel.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "inprocess/sampler/sampled_thread.h"

#define INVITATION_VARIABLE "UNSPOOL_RECORDER"

struct invitation {
    uint64_t address;  /* of an abstract socket, which anyone can see */
    uint64_t token[2]; /* which only the command can */
    struct sampling_settings settings;
    uint32_t recorder_user;
    int32_t only_children_of; /* or 0 for all descendants */
};

enum process_origin {
    PROCESS_WAS_RUNNING,
    PROCESS_FORKED,
    PROCESS_EXECUTED,
};

struct channel_owner {
    uint64_t time;          /* when the thread was first seen */
    uint64_t process_start; /* tells apart the programs that one pid has run */
    int32_t pid, tid, parent_pid;
    uint32_t origin; /* enum process_origin */
    char process_name[THREAD_NAME_SIZE];
};

struct greeting {
    uint64_t token[2];
    struct channel_owner owner;
    uint64_t has_timer;
};

static inline socklen_t invitation_address(const struct invitation *invitation,
                                           struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){AF_UNIX, "\0unspool-"};
    char *end = address->sun_path + sizeof("unspool-");
    for (unsigned shift = 0; shift < 64; shift += 4)
        *end++ = "0123456789abcdef"[invitation->address >> shift & 15];
    return end - (char *)address;
}
