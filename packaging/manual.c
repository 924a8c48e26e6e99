#include "base/text.h"
#include "describe.h"

/* `line_break` is the roff that stands for a newline in the text. */
static void put_roff(struct buffer *out, const char *text, const char *line_break)
{
    for (const char *letter = text; *letter;) {
        uint32_t code = 0;
        size_t length = MAX(utf8_length(letter, &code), 1);
        if (code == '.' && (letter == text || letter[-1] == '\n'))
            buffer_put_text(out, "\\&");
        if (code == '\n')
            buffer_put_text(out, letter[1] ? line_break : "");
        else if (code == '-')
            buffer_put_text(out, "\\-");
        else if (code == '\\')
            buffer_put_text(out, "\\e");
        else if (code == '\'' || code == '`')
            buffer_put_text(out, code == '`' ? "\\(ga" : "\\(aq");
        else if (code > '~')
            buffer_printf(out, "\\[u%04X]", code);
        else
            buffer_put_u8(out, code);
        letter += length;
    }
}

static void put_line(struct buffer *out, const char *before, const char *text,
                     const char *line_break)
{
    buffer_put_text(out, before);
    put_roff(out, text, line_break);
    buffer_put_u8(out, '\n');
}

static void put_title(struct buffer *out, const char *command, const char *summary)
{
    buffer_printf(out, ".TH unspool%s%s 1 \"\" \"unspool %s\" \"unspool manual\"\n.nh\n.ad l\n",
                  *command ? "\\-" : "", command, usp_version());
    buffer_printf(out, ".SH NAME\nunspool%s%s", *command ? "\\-" : "", command);
    put_line(out, " \\- ", summary, " ");
}

static void put_option(struct buffer *out, const struct option_spec *spec)
{
    buffer_put_text(out, ".TP\n\\fB");
    if (spec->letter)
        buffer_printf(out, "\\-%c%s", spec->letter, spec->name ? "\\fR, \\fB" : "");
    if (spec->name) {
        buffer_put_text(out, "\\-\\-");
        put_roff(out, spec->name, "");
    }
    bool is_optional = spec->value && *spec->value == '[';
    buffer_printf(out, "\\fI%s", !spec->value ? "" : !is_optional ? " " : spec->name ? "[=" : "[");
    put_roff(out, spec->value ? spec->value + is_optional : "", "");
    put_line(out, "\\fR\n", spec->help, "\n.br\n");
}

/* --help breaks lines for width, and before the items of a list, which start with "name:". */
static void put_description(struct buffer *out, const char *text)
{
    CLEANUP(buffer_free) struct buffer joined = {0};
    for (; *text; text++) {
        bool starts_item = text[1 + strcspn(text + 1, ": \n")] == ':';
        buffer_put_u8(&joined, *text == '\n' && !starts_item && text[-1] != ':' && text[1] != ' ' &&
                                       text[1] != '\n'
                                   ? ' '
                                   : *text);
    }
    put_line(out, ".SH DESCRIPTION\n", buffer_text(&joined), "\n.br\n");
}

void put_command_page(struct buffer *out, const struct command *command)
{
    put_title(out, command->name, command->summary);
    buffer_printf(out, ".SH SYNOPSIS\n.B unspool %s\n", command->name);
    put_line(out, "", command->usage, "\n.br\n");
    put_description(out, command->description);
    if (command->groups && command->groups->specs)
        buffer_put_text(out, ".SH OPTIONS\n");
    for (const struct option_group *group = command->groups; group && group->specs; group++) {
        if (strcmp(group->title, "Options") != 0)
            put_line(out, ".SS ", group->title, " ");
        for (const struct option_spec *spec = group->specs; spec->set; spec++)
            if (spec->help)
                put_option(out, spec);
    }
    put_line(out, ".SH EXAMPLES\n.nf\n", command->examples, "\n");
    buffer_put_text(out, ".fi\n.SH SEE ALSO\n.BR unspool (1)\n");
}

void put_overview_page(struct buffer *out)
{
    put_title(out, "", "a profiler that walks DWARF stacks where they are");
    buffer_put_text(out, ".SH SYNOPSIS\n.B unspool\nCOMMAND [OPTION].. [FILE]\n.SH DESCRIPTION\n"
                         "Records whole call stacks without frame pointers into one small file\n"
                         "that holds its own names, and reads, compares and exports such files.\n"
                         "Data goes to standard output, and messages to standard error.\n"
                         ".SH COMMANDS\n");
    for (const struct command *const *command = all_commands(); *command; command++) {
        buffer_printf(out, ".TP\n.BR unspool\\-%s (1)\n", (*command)->name);
        put_line(out, "", (*command)->summary, " ");
    }
    buffer_put_text(out, ".SH EXIT STATUS\n"
                         "0 for success, 1 for an error, 2 for wrong usage, and 3 if the input\n"
                         "was damaged or unfinished and what was readable was processed.\n"
                         ".B record\nends with the status of its command.\n"
                         ".SH SEE ALSO\n.BR libunspool (3),\nand the guides in\n"
                         ".IR share/doc/unspool .\n");
}
