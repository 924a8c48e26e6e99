#include "inprocess/sampler/own_maps.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The C library's open, read and close are cancellation points, so this file avoids them. */

/* '\n' for ever at the end. */
static char next_letter(struct maps_reader *reader)
{
    if (reader->position == reader->size) {
        long got = syscall(SYS_read, reader->fd, reader->text, sizeof(reader->text));
        reader->position = 0;
        reader->size = MAX(got, 0);
    }
    return reader->size ? reader->text[reader->position++] : '\n';
}

/* Also takes the letter that ends it. */
static uint64_t next_number(struct maps_reader *reader, unsigned base)
{
    for (uint64_t number = 0;;) {
        char letter = next_letter(reader);
        if (letter >= '0' && letter <= '9')
            number = number * base + (letter - '0');
        else if (letter >= 'a' && letter <= 'f')
            number = number * base + (letter - 'a' + 10);
        else
            return number;
    }
}

static void read_details(struct maps_reader *reader, struct region_message *mapping,
                         bool *is_executable)
{
    char flags[sizeof("rwxp")];
    for (size_t i = 0; i < sizeof(flags); i++)
        flags[i] = next_letter(reader);
    *is_executable = flags[2] == 'x';
    mapping->file_offset = next_number(reader, 16);
    uint64_t major_number = next_number(reader, 16);
    mapping->device = makedev(major_number, next_number(reader, 16));
    mapping->inode = next_number(reader, 10);
    size_t length = 0;
    for (char letter; (letter = next_letter(reader)) != '\n';)
        if ((length || letter != ' ') && length < sizeof(mapping->path) - 1)
            mapping->path[length++] = letter;
    /* Shared code is a JIT's second view of memory that it writes. */
    mapping->path[flags[3] == 's' ? 0 : length] = '\0';
}

bool find_own_mapping(struct maps_reader *reader, uint64_t address, struct region_message *mapping,
                      bool *is_executable)
{
    reader->fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    reader->position = reader->size = 0;
    if (reader->fd < 0)
        return false;
    for (;;) {
        mapping->start = next_number(reader, 16);
        mapping->end = next_number(reader, 16);
        if (!mapping->end || mapping->end > address)
            break;
        while (next_letter(reader) != '\n')
            continue;
    }
    bool is_found = mapping->end && mapping->start <= address;
    if (is_found)
        read_details(reader, mapping, is_executable);
    syscall(SYS_close, reader->fd);
    return is_found;
}
