#include "control/verbs.h"

#include "base/quantity.h"
#include "base/suggestions.h"

#define BLANKS " \t\r"

typedef VECTOR(char *) word_vector;

enum verb_form {
    FORM_BARE,
    FORM_TEXT,
    FORM_FREQUENCY,
    FORM_PERIOD,
    FORM_TARGET,
};

static const struct verb {
    const char *name, *operands;
    enum verb_form form;
    enum change_kind kind;
    enum target_kind target;
} verbs[] = {
    {"set-rate", "EVENT HZ", FORM_FREQUENCY, CHANGE_SET_RATE},
    {"set-period", "EVENT N", FORM_PERIOD, CHANGE_SET_RATE},
    {"add-event", "EVENT", FORM_TEXT, CHANGE_ADD_EVENT},
    {"remove-event", "EVENT", FORM_TEXT, CHANGE_REMOVE_EVENT},
    {"add-pid", "PID", FORM_TARGET, CHANGE_ADD_TARGET, TARGET_PID},
    {"remove-pid", "PID", FORM_TARGET, CHANGE_REMOVE_TARGET, TARGET_PID},
    {"add-tid", "TID", FORM_TARGET, CHANGE_ADD_TARGET, TARGET_TID},
    {"remove-tid", "TID", FORM_TARGET, CHANGE_REMOVE_TARGET, TARGET_TID},
    {"add-cgroup", "PATH", FORM_TARGET, CHANGE_ADD_TARGET, TARGET_CGROUP},
    {"remove-cgroup", "PATH", FORM_TARGET, CHANGE_REMOVE_TARGET, TARGET_CGROUP},
    {"add-all", "", FORM_BARE, CHANGE_ADD_TARGET, TARGET_ALL},
    {"remove-all", "", FORM_BARE, CHANGE_REMOVE_TARGET, TARGET_ALL},
    {"add-output", "DEST", FORM_TEXT, CHANGE_ADD_OUTPUT},
    {"remove-output", "DEST", FORM_TEXT, CHANGE_REMOVE_OUTPUT},
    {"pause", "", FORM_BARE, CHANGE_PAUSE},
    {"resume", "", FORM_BARE, CHANGE_RESUME},
    {"mark", "TEXT", FORM_TEXT, CHANGE_MARK},
    {"rotate", "", FORM_BARE, CHANGE_ROTATE},
    {"dump", "", FORM_BARE, CHANGE_DUMP},
    {"stop", "", FORM_BARE, CHANGE_STOP},
};

void request_put_word(struct buffer *line, const char *word)
{
    bool is_plain = *word && !word[strcspn(word, BLANKS "\n\"\\")];
    buffer_printf(line, "%s%s", line->size ? " " : "", is_plain ? "" : "\"");
    for (; *word; word++) {
        if (strchr("\n\"\\", *word))
            buffer_put_u8(line, '\\');
        buffer_put_u8(line, *word == '\n' ? 'n' : *word);
    }
    buffer_put_text(line, is_plain ? "" : "\"");
}

static struct usp_error *split(char *line, word_vector *words)
{
    while (*(line += strspn(line, BLANKS))) {
        char *out = line;
        TRY_ALLOC(vector_push(words, out));
        bool is_quoted = false;
        for (; *line && (is_quoted || !strchr(BLANKS, *line)); line++) {
            if (*line == '"')
                is_quoted = !is_quoted;
            else if (*line == '\\' && line[1])
                *out++ = *++line == 'n' ? (char)'\n' : *line;
            else
                *out++ = *line;
        }
        if (is_quoted)
            return error_new(USP_ERROR_USAGE, "a quote is not closed");
        line += *line != 0;
        *out = 0;
    }
    return NULL;
}

static struct usp_error *find_verb(const char *word, const struct verb **found)
{
    struct suggestions suggestions = {.typed = word};
    suggestions_offer(&suggestions, "status");
    for (*found = verbs; *found < verbs + ARRAY_SIZE(verbs); ++*found) {
        if (!strcmp((*found)->name, word))
            return NULL;
        suggestions_offer(&suggestions, (*found)->name);
    }
    CLEANUP(buffer_free) struct buffer hint = {0};
    suggestions_put(&suggestions, &hint);
    return error_new(USP_ERROR_USAGE, "'%s' is no command of ctl%s", word,
                     hint.size ? buffer_text(&hint) : "; see unspool ctl --help");
}

static struct usp_error *parse_number(const char *text, uint64_t most, uint64_t *number)
{
    TRY(parse_count(text, number));
    return *number && *number <= most
               ? NULL
               : error_new(USP_ERROR_USAGE, "%s is out of range; it starts at 1", text);
}

static struct usp_error *fill(const struct verb *verb, char *const *operands, struct change *change)
{
    uint64_t id;
    switch (verb->form) {
    case FORM_BARE:
        return NULL;
    case FORM_TARGET:
        if (verb->target == TARGET_CGROUP) {
            change->target.path = operands[0];
            return NULL;
        }
        TRY(parse_number(operands[0], INT32_MAX, &id));
        change->target.id = id;
        return NULL;
    default:
        change->text = operands[0];
        return verb->form == FORM_TEXT
                   ? NULL
                   : parse_number(operands[1], INT64_MAX,
                                  verb->form == FORM_PERIOD ? &change->rate.period
                                                            : &change->rate.frequency);
    }
}

static struct usp_error *parse_change(char *const *words, size_t left, struct request *request,
                                      size_t *used)
{
    const struct verb *verb;
    TRY(find_verb(words[0], &verb));
    *used = 1 + (*verb->operands != 0) + (strchr(verb->operands, ' ') != NULL);
    if (*used > left)
        return error_new(USP_ERROR_USAGE, "write %s %s", verb->name, verb->operands);
    struct change change = {verb->kind, .target.kind = verb->target};
    struct usp_error *error = fill(verb, words + 1, &change);
    if (error)
        return error_wrap(error, "%s", verb->name);
    if (change.kind == CHANGE_ADD_EVENT && *used + 2 <= left && !strcmp(words[*used], "filter")) {
        change.filter = words[*used + 1];
        *used += 2;
    }
    TRY_ALLOC(vector_push(&request->changes, change));
    return NULL;
}

static struct usp_error *parse_next(char *const *words, size_t left, struct request *request,
                                    size_t *used)
{
    *used = 1;
    if (!strcmp(words[0], "status"))
        request->status = MAX(request->status, STATUS_AS_TEXT);
    else if (!strcmp(words[0], "status-json"))
        request->status = STATUS_AS_JSON;
    else if (!strcmp(words[0], "in") && left > 1)
        request->folder = words[(*used)++];
    else if (strcmp(words[0], ",") != 0 && strcmp(words[0], ";") != 0)
        return parse_change(words, left, request, used);
    return NULL;
}

struct usp_error *request_parse(char *line, struct request *request)
{
    CLEANUP(vector_free) word_vector words = {0};
    TRY(split(line, &words));
    for (size_t at = 0, used; at < words.count; at += used)
        TRY(parse_next(words.items + at, words.count - at, request, &used));
    if (!request->changes.count && !request->status)
        return error_new(USP_ERROR_USAGE, "say what to do, such as status; see unspool ctl --help");
    return NULL;
}

void request_free(struct request *request)
{
    vector_free(&request->changes);
}
