/* Looks through this process's list of mappings. Safe in a signal handler. */
#pragma once

#include "inprocess/sampler/channel.h"

struct maps_reader {
    int fd;
    uint32_t position, size;
    char text[4096];
};

/* Fills in the range, offset, device, inode and path of the mapping that holds `address`. */
bool find_own_mapping(struct maps_reader *reader, uint64_t address, struct region_message *mapping,
                      bool *is_executable);
