#include "cli/help.h"

#include <string.h>

#define HELP_WIDTH 80
#define HELP_COLUMN 28

/* Prints words from `column` on, and indents further lines to it. Keeps the text's own breaks. */
static void print_wrapped(const char *text, int column)
{
    for (int at = column; *text;) {
        int length = (int)strcspn(text, " \n");
        if (at > column && at + 1 + length > HELP_WIDTH)
            at = printf("\n%*s", column, "") - 1;
        at += printf("%s%.*s", at > column ? " " : "", length, text);
        text += length;
        if (*text && *text++ == '\n')
            at = printf("\n%*s", column, "") - 1;
    }
    putchar('\n');
}

static void print_option(const struct option_spec *spec)
{
    int at =
        spec->letter ? printf("  -%c%s", spec->letter, spec->name ? ", " : "") : printf("      ");
    if (spec->name)
        at += printf("--%s", spec->name);
    if (spec->value && *spec->value == '[')
        at += printf("[%s%s", spec->name ? "=" : "", spec->value + 1);
    else if (spec->value)
        at += printf(" %s", spec->value);
    if (at + 2 > HELP_COLUMN)
        at = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - at, "");
    print_wrapped(spec->help, HELP_COLUMN);
}

void print_command_help(const struct command *command)
{
    print_wrapped(command->usage, printf("Usage: unspool %s ", command->name));
    putchar('\n');
    print_wrapped(command->description, 0);
    for (const struct option_group *group = command->groups; group && group->specs; group++) {
        printf("\n%s:\n", group->title);
        for (const struct option_spec *spec = group->specs; spec->set; spec++)
            if (spec->help)
                print_option(spec);
    }
    printf("\nExamples:\n");
    for (const char *line = command->examples; *line;) {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}

void print_overview(FILE *out)
{
    fputs("Usage: unspool COMMAND [OPTION].. [FILE]\n\n"
          "A profiler that walks DWARF stacks inside the kernel and writes one small file.\n\n"
          "Commands:\n",
          out);
    for (const struct command *const *command = all_commands(); *command; command++)
        fprintf(out, "  %-11s%s\n", (*command)->name, (*command)->summary);
    fputs("\nExamples:\n"
          "  unspool record -- ./program     record into unspool.spool\n"
          "  unspool report                  show where its time went\n"
          "  unspool record --help           options and examples of one command\n",
          out);
}
