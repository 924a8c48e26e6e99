#include "base/text.h"
#include "describe.h"

/*
 * Appends the words that an option takes, with spaces between them, if it takes only a few. Its
 * answer to a wrong word lists them, as in "..; use a, b or c".
 */
static bool put_choices(struct buffer *out, const struct command *command,
                        const struct option_group *group, const struct option_spec *spec)
{
    AUTO_FREE char *arguments = calloc(1, command->arguments_size + 1);
    if (!arguments || !spec->value || spec->set == add_word)
        return false;
    AUTO(usp_error) *error = spec->set(arguments + group->offset + spec->offset, "?");
    const char *list = strstr(usp_error_message(error), "; use ");
    if (!list || !strstr(list, " or "))
        return false;
    size_t start = out->size;
    for (list += strlen("; use "); *list;) {
        size_t length = strspn(list, "abcdefghijklmnopqrstuvwxyz-");
        buffer_printf(out, "%s%.*s", out->size > start ? " " : "", (int)length, list);
        list += length;
        size_t gap = starts_with(list, ", ") ? 2 : starts_with(list, " or ") ? 4 : 0;
        if (!length || (*list && !gap)) {
            out->size = start;
            return false;
        }
        list += gap;
    }
    return true;
}

static void put_bash_command(struct buffer *out, const struct command *command)
{
    CLEANUP(buffer_free) struct buffer forms = {0}, choices = {0};
    buffer_printf(out, "    %s)\n        case $previous in\n", command->name);
    for (const struct option_group *group = command->groups; group && group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->set; spec++) {
            if (!spec->help || !spec->name)
                continue;
            buffer_printf(&forms, " --%s", spec->name);
            choices.size = 0;
            if (!put_choices(&choices, command, group, spec))
                continue;
            buffer_put_text(out, "        ");
            if (spec->letter)
                buffer_printf(out, "-%c | ", spec->letter);
            buffer_printf(out, "--%s) choices='%s' ;;\n", spec->name, buffer_text(&choices));
        }
    }
    buffer_printf(out, "        esac\n        options='--help%s'\n        ;;\n",
                  buffer_text(&forms));
}

void put_bash_completion(struct buffer *out)
{
    buffer_put_text(out, "# bash completion for unspool\n"
                         "_unspool() {\n"
                         "    local current=${COMP_WORDS[COMP_CWORD]} "
                         "previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
                         "    local options='' choices='' commands='help");
    for (const struct command *const *command = all_commands(); *command; command++)
        buffer_printf(out, " %s", (*command)->name);
    buffer_put_text(out, "'\n"
                         "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                         "    [[ $current == = ]] && current=\n"
                         "    case ${COMP_WORDS[1]} in\n"
                         "    help) choices=$commands ;;\n");
    for (const struct command *const *command = all_commands(); *command; command++)
        put_bash_command(out, *command);
    buffer_put_text(out, "    esac\n"
                         "    if ((COMP_CWORD == 1)); then\n"
                         "        choices=\"$commands --help --version\"\n"
                         "    elif [[ $previous == -- && $current != */* ]]; then\n"
                         "        choices=$(compgen -c -- \"$current\")\n"
                         "    elif [[ $current == -* ]]; then\n"
                         "        choices=$options\n"
                         "    fi\n"
                         "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$current\")\n"
                         "}\n"
                         "complete -o default -F _unspool unspool\n");
}

/* Within single quotes, and with what _arguments would take for its own syntax escaped. */
static void put_zsh_text(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("[]:\\$`", *text))
            buffer_put_u8(out, '\\');
        if (*text == '\'')
            buffer_put_text(out, "'\\''");
        else
            buffer_put_u8(out, *text == '\n' ? ' ' : *text);
    }
}

static void put_zsh_option(struct buffer *out, const struct option_spec *spec, bool is_long,
                           const char *choices)
{
    bool is_optional = spec->value && *spec->value == '[';
    if (is_long)
        buffer_printf(out, " \\\n        '*--%s%s[", spec->name,
                      is_optional   ? "=-"
                      : spec->value ? "="
                                    : "");
    else
        buffer_printf(out, " \\\n        '*-%c%s[", spec->letter,
                      is_optional   ? "-"
                      : spec->value ? "+"
                                    : "");
    put_zsh_text(out, spec->help);
    buffer_put_text(out, is_optional ? "]::" : spec->value ? "]:" : "]");
    put_zsh_text(out, spec->value ?: "");
    if (spec->value)
        buffer_printf(out, *choices ? ":(%s)" : ":_files%s", choices);
    buffer_put_u8(out, '\'');
}

static void put_zsh_command(struct buffer *out, const struct command *command)
{
    buffer_printf(out, "%s)\n    _arguments -s -S '--help[show options and examples]'",
                  command->name);
    for (const struct option_group *group = command->groups; group && group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->set; spec++) {
            if (!spec->help)
                continue;
            CLEANUP(buffer_free) struct buffer choices = {0};
            put_choices(&choices, command, group, spec);
            if (spec->letter)
                put_zsh_option(out, spec, false, buffer_text(&choices));
            if (spec->name)
                put_zsh_option(out, spec, true, buffer_text(&choices));
        }
    }
    buffer_printf(out, " \\\n        '%s'\n    ;;\n",
                  command->runs_a_command ? "*::command:_normal" : "*:file:_files");
}

void put_zsh_completion(struct buffer *out)
{
    buffer_put_text(out, "#compdef unspool\nlocal -a unspool_commands=(\n");
    for (const struct command *const *command = all_commands(); *command; command++) {
        buffer_printf(out, "    '%s:", (*command)->name);
        put_zsh_text(out, (*command)->summary);
        buffer_put_text(out, "'\n");
    }
    buffer_put_text(out, ")\n"
                         "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
                         "    _describe command unspool_commands\n"
                         "    return\n"
                         "fi\n"
                         "shift words\n"
                         "((CURRENT--))\n"
                         "case $words[1] in\n");
    for (const struct command *const *command = all_commands(); *command; command++)
        put_zsh_command(out, *command);
    buffer_put_text(out, "esac\n");
}
