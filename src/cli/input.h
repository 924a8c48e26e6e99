/*
 * What every reading command shares:
 *
 *     struct arguments { struct input_options input; struct filter filter; .. };
 *     groups: INPUT_OPTIONS(struct arguments, input), FILTER_OPTIONS(struct arguments, filter)
 *
 *     CLEANUP(input_close) struct input input = {0};
 *     TRY(input_open(&input, &arguments->input, invocation));
 *     TRY(input_select(&input, &arguments->filter));
 *     .. scan input.selection ..
 *     input_conclude(&input, invocation);
 */
#pragma once

#include <sys/stat.h>

#include "analysis/filter.h"
#include "cli/command.h"

struct input_options {
    word_list paths; /* from -i */
    /* For what is imported on the way. */
    const char *symfs, *kallsyms, *vmlinux;
};

extern const struct option_spec input_option_specs[];
#define INPUT_OPTIONS(type, member)                                                                \
    {                                                                                              \
        "Input", input_option_specs, offsetof(type, member)                                        \
    }

/* Fill a struct filter. They take the letters -e, -p, -t, -c, -C, -d and -S; --weight is among
 * them. */
extern const struct option_spec filter_option_specs[];
#define FILTER_OPTIONS(type, member)                                                               \
    {                                                                                              \
        "Filters", filter_option_specs, offsetof(type, member)                                     \
    }

struct input {
    struct recording *recording;
    struct selection *selection;
    const char *name; /* of the first file, for messages */
    size_t file_count;
    bool has_imported; /* some file was no recording */
    struct usp_error *import_damage;
    VECTOR(struct stat) files;
};

/* Reads the files of -i and the operands, or else unspool.spool, as one. */
MUST_USE struct usp_error *input_open(struct input *input, const struct input_options *options,
                                      const struct invocation *invocation);
/* Opens a file to read; "-" is standard input. */
MUST_USE struct usp_error *input_open_path(const char *path, int *fd);
/* Adds one file to a zeroed or open input: "-", a recording, or whatever `import` reads. */
MUST_USE struct usp_error *input_add(struct input *input, const struct input_options *options,
                                     const char *path);
/* Whether this is one of the regular files that were read. */
bool input_has_file(const struct input *input, const struct stat *file);
/* Sets or replaces `selection`. */
MUST_USE struct usp_error *input_select(struct input *input, const struct filter *filter);
/* After the work: says if the filter matched nothing, and what is damaged, which gives status 3. */
void input_conclude(const struct input *input, struct invocation *invocation);
void input_close(struct input *input);
