#include "cli/command.h"

#include <getopt.h>
#include <math.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/suggestions.h"
#include "cli/help.h"
#include "cli/perf_advice.h"

#define MAX_COMMANDS 32
/* getopt's value for the option with index 0, above every letter. */
#define FIRST_OPTION 256

extern const struct command *const __start_commands[] __attribute__((weak));
extern const struct command *const __stop_commands[] __attribute__((weak));

static int compare_ranks(const void *a, const void *b)
{
    return COMPARE((*(const struct command *const *)a)->rank,
                   (*(const struct command *const *)b)->rank);
}

const struct command *const *all_commands(void)
{
    static const struct command *sorted[MAX_COMMANDS + 1];
    size_t count = MIN(__stop_commands - __start_commands, MAX_COMMANDS);
    memcpy(sorted, __start_commands, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), compare_ranks);
    return sorted;
}

struct usp_error *set_flag(void *field, const char *text)
{
    (void)text;
    *(bool *)field = true;
    return NULL;
}

struct usp_error *clear_flag(void *field, const char *text)
{
    (void)text;
    *(bool *)field = false;
    return NULL;
}

struct usp_error *ignore_flag(void *field, const char *text)
{
    (void)field;
    (void)text;
    return NULL;
}

struct usp_error *set_text(void *field, const char *text)
{
    *(const char **)field = text;
    return NULL;
}

struct usp_error *set_count(void *field, const char *text)
{
    return parse_count(text, field);
}

struct usp_error *set_seconds(void *field, const char *text)
{
    return parse_duration(text, NS_PER_SECOND, field);
}

struct usp_error *set_size(void *field, const char *text)
{
    return parse_size(text, field);
}

struct usp_error *set_percent(void *field, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !isfinite(value) || value < 0)
        return error_new(USP_ERROR_USAGE, "'%s' is not a percentage; write it like 2.5", text);
    *(struct percent_option *)field = (struct percent_option){true, value};
    return NULL;
}

struct usp_error *add_word(void *field, const char *text)
{
    TRY_ALLOC(vector_push((word_list *)field, text));
    return NULL;
}

struct usp_error *parse_choice(const char *text, const char *const *choices, int *index)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    for (int i = 0; choices[i]; i++) {
        if (!strcmp(text, choices[i])) {
            *index = i;
            return NULL;
        }
        buffer_printf(&list, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return error_new(USP_ERROR_USAGE, "'%s' is not a choice; use %s", text, buffer_text(&list));
}

struct bound_option {
    const struct option_spec *spec;
    void *field;
};

struct parser {
    const struct command *command;
    VECTOR(struct bound_option) options;
    VECTOR(struct option) long_forms;
    struct buffer letters;
    VECTOR(char *) operands;
    void *arguments;
    bool wants_help;
};

static void parser_free(struct parser *parser)
{
    vector_each(option, &parser->options)
        if (option->spec->set == add_word)
            vector_free(option->field);
    vector_free(&parser->options);
    vector_free(&parser->long_forms);
    buffer_free(&parser->letters);
    vector_free(&parser->operands);
    free(parser->arguments);
}

static struct usp_error *bind_option(struct parser *parser, const struct option_spec *spec,
                                     void *field)
{
    int takes = !spec->value          ? no_argument
                : *spec->value == '[' ? optional_argument
                                      : required_argument;
    int value = FIRST_OPTION + (int)parser->options.count;
    TRY_ALLOC(vector_push(&parser->options, (struct bound_option){spec, field}));
    if (spec->name)
        TRY_ALLOC(
            vector_push(&parser->long_forms, (struct option){spec->name, takes, NULL, value}));
    if (spec->letter)
        buffer_printf(&parser->letters, "%c%.*s", spec->letter, takes, "::");
    return NULL;
}

static struct usp_error *bind_options(struct parser *parser)
{
    static const struct option_spec help = {'h', "help", NULL, NULL, set_flag, 0};
    /* "+" stops at the first operand; "-" returns operands in place, whatever the environment. */
    buffer_put_text(&parser->letters, parser->command->runs_a_command ? "+:" : "-:");
    TRY(bind_option(parser, &help, &parser->wants_help));
    for (const struct option_group *group = parser->command->groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->set; spec++)
            TRY(bind_option(parser, spec,
                            (char *)parser->arguments + group->offset + spec->offset));
    TRY_ALLOC(vector_push(&parser->long_forms, (struct option){0}));
    return buffer_check(&parser->letters);
}

static const struct bound_option *find_option(const struct parser *parser, int value)
{
    vector_each(option, &parser->options)
        if ((value && value == option->spec->letter) ||
            value == FIRST_OPTION + (option - parser->options.items))
            return option;
    return NULL;
}

static struct usp_error *blame(const struct option_spec *spec, struct usp_error *error)
{
    return spec->name ? error_wrap(error, "--%s", spec->name)
                      : error_wrap(error, "-%c", spec->letter);
}

static struct usp_error *refuse_option(const struct parser *parser, const char *word)
{
    const struct bound_option *known = find_option(parser, optopt);
    const char *name = parser->command->name;
    if (known && known->spec->value)
        return blame(known->spec, error_new(USP_ERROR_USAGE, "%s is missing; see unspool %s --help",
                                            known->spec->value, name));
    if (known)
        return blame(known->spec, error_new(USP_ERROR_USAGE, "this option takes no value"));
    char typed[64] = {'-', (char)optopt}, candidate[64];
    if (!optopt)
        snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(word, "="), word);
    const char *advice = perf_option_advice(name, typed);
    if (advice)
        return error_new(USP_ERROR_USAGE, "%s has no option %s; %s", name, typed, advice);
    struct suggestions suggestions = {.typed = typed};
    for (const struct option *form = parser->long_forms.items; !optopt && form && form->name;
         form++) {
        snprintf(candidate, sizeof(candidate), "--%s", form->name);
        suggestions_offer(&suggestions, candidate);
    }
    CLEANUP(buffer_free) struct buffer hint = {0};
    suggestions_put(&suggestions, &hint);
    if (!hint.size)
        buffer_printf(&hint, "; see unspool %s --help", name);
    return error_new(USP_ERROR_USAGE, "%s has no option %s%s", name, typed, buffer_text(&hint));
}

static struct usp_error *parse(struct parser *parser, int argc, char **argv)
{
    const char *letters = buffer_text(&parser->letters);
    opterr = 0;
    for (int value;
         (value = getopt_long(argc, argv, letters, parser->long_forms.items, NULL)) != -1;) {
        if (value == 1) {
            TRY_ALLOC(vector_push(&parser->operands, optarg));
            continue;
        }
        const struct bound_option *option = find_option(parser, value);
        if (!option)
            return refuse_option(parser, argv[optind - 1]);
        struct usp_error *error = option->spec->set(option->field, optarg);
        if (error)
            return blame(option->spec, error);
    }
    for (int i = optind; i <= argc; i++)
        TRY_ALLOC(vector_push(&parser->operands, argv[i]));
    return NULL;
}

struct usp_error *command_run(const struct command *command, int argc, char **argv,
                              int *exit_status)
{
    CLEANUP(parser_free) struct parser parser = {.command = command};
    TRY_ALLOC(parser.arguments = calloc(1, command->arguments_size + 1));
    TRY(bind_options(&parser));
    TRY(parse(&parser, argc, argv));
    if (parser.wants_help) {
        print_command_help(command);
        return NULL;
    }
    struct invocation invocation = {parser.arguments, parser.operands.items,
                                    parser.operands.count - 1, EXIT_OK};
    TRY(command->run(&invocation));
    *exit_status = invocation.exit_status;
    return NULL;
}
