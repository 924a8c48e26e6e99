#include "cli/perf_advice.h"

#include <string.h>

#include "base/macros.h"

#define GIVE_BACK "use perf, on what unspool export --format perf writes"

struct advice {
    const char *command; /* NULL if the words are commands */
    const char *words;   /* with spaces between them */
    const char *text;
};

static const struct advice advice[] = {
    {NULL, "annotate", "unspool report --sort function,line shows hot lines; for code, use perf"},
    {NULL, "archive", "a recording holds its names, so copy the file alone"},
    {NULL, "buildid-list evlist", "unspool info lists binaries and events"},
    {NULL, "inject", "perf maps and jitdumps are read while recording"},
    {NULL, "probe", "record takes probes as events, as in -e uprobe:./app:parse"},
    {NULL, "c2c lock mem sched stat trace", "that still needs perf"},
    {"report", "--header-only --stats -I --show-info", "use unspool info"},
    {"report", "--tui --gtk", "unspool view is interactive"},
    {"report", "-F --fields --field-separator",
     "--sort chooses the columns, and --json is for programs"},
    {"report", "-G --inverted", "use --tree or --bottom-up"},
    {"report", "--show-total-period", "use --weight period"},
    {"report", "--hierarchy", "--sort takes several keys"},
    {"report", "--parent -x --exclude-other", "use --focus or --callers"},
    {"report", "--symbol-filter", "use --function '*TEXT*'"},
    {"report", "-b --branch-stack --branch-history --mem-mode --itrace", GIVE_BACK},
    {"script", "-s --script -g --gen-script", "unspool export --format jsonl is for programs"},
    {"script", "-D --dump-raw-trace --itrace --insn-trace --call-trace --show-switch-events",
     GIVE_BACK},
};

static bool has_word(const char *words, const char *word)
{
    for (size_t length; *words; words += length + (words[length] == ' '))
        if ((length = strcspn(words, " ")) == strlen(word) && !memcmp(words, word, length))
            return true;
    return false;
}

const char *perf_option_advice(const char *command, const char *option)
{
    for (size_t i = 0; i < ARRAY_SIZE(advice); i++)
        if (!strcmp(advice[i].command ?: "", command) && has_word(advice[i].words, option))
            return advice[i].text;
    return NULL;
}

const char *perf_command_advice(const char *command)
{
    return perf_option_advice("", command);
}
