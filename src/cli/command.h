/* How a command describes itself; parsing, help and exit statuses all follow from that. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#define DEFAULT_RECORDING "unspool.spool"

enum exit_status {
    EXIT_OK = 0,
    EXIT_ERROR = 1,
    EXIT_USAGE = 2,
    EXIT_DAMAGED = 3,
};

/* Strings that point into argv. */
typedef VECTOR(const char *) word_list;

struct percent_option {
    bool is_given;
    double value;
};

/* Stores an option's text, which is NULL for an option without a value, in its field. */
typedef struct usp_error *option_setter(void *field, const char *text);

option_setter set_flag;    /* bool */
option_setter clear_flag;  /* bool */
option_setter ignore_flag; /* for one of perf's that would change nothing here */
option_setter set_text;    /* const char * */
option_setter set_count;   /* uint64_t */
option_setter set_seconds; /* uint64_t, in ns; other units may be named */
option_setter set_size;    /* uint64_t, in bytes */
option_setter set_percent; /* struct percent_option, from "2.5" or "2.5%" */
option_setter add_word;    /* word_list, freed after the command has run */

/* The index of `text` in a NULL-terminated list, or an error that lists the choices. */
MUST_USE struct usp_error *parse_choice(const char *text, const char *const *choices, int *index);

struct option_spec {
    char letter;       /* or 0 */
    const char *name;  /* the long form */
    const char *value; /* what help calls the value; NULL if it takes none; "[X]" if optional */
    const char *help;  /* NULL hides the option */
    option_setter *set;
    size_t offset; /* of the field within the group's struct */
};

/* Options that fill one struct, which commands may share. */
struct option_group {
    const char *title;
    const struct option_spec *specs; /* ends with a zeroed one */
    size_t offset;                   /* of the group's struct within the command's arguments */
};

struct invocation {
    void *arguments; /* zeroed, then filled from the options */
    char **operands; /* NULL-terminated */
    size_t operand_count;
    int exit_status; /* used if `run` returns no error */
};

struct command {
    const char *name;
    unsigned rank; /* its place in `unspool --help` */
    const char *summary;
    const char *usage; /* what follows the name */
    const char *description;
    const char *examples;              /* lines that end in \n */
    const struct option_group *groups; /* ends with a zeroed one; may be NULL */
    size_t arguments_size;
    bool runs_a_command; /* options end at the first operand */
    /* The error is printed, and its code chooses the exit status. */
    struct usp_error *(*run)(struct invocation *invocation);
};

/* `DEFINE_COMMAND(info) = {...};` is all that a new command needs: the linker collects them. */
#define DEFINE_COMMAND(id)                                                                         \
    static const struct command id##_command;                                                      \
    __attribute__((used, section("commands"))) static const struct command *const id##_entry =     \
        &id##_command;                                                                             \
    static const struct command id##_command

/* All commands by rank, NULL-terminated. */
const struct command *const *all_commands(void);

/* Parses argv, whose first word is the command's name, and runs it or prints its help. */
MUST_USE struct usp_error *command_run(const struct command *command, int argc, char **argv,
                                       int *exit_status);
