#include "import/script_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "model/sample.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define ADDRESS_WIDTH 16
#define MAX_COMM_LENGTH 15
#define INLINED_MARK " (inlined)"
/* Words beyond these belong to a tracepoint's fields or to a symbol. */
#define MAX_HEAD_WORDS 24

static const char *end_of(struct span span)
{
    return span.start + span.length;
}

static struct span span_between(const char *start, const char *end)
{
    while (start < end && isblank((uint8_t)*start))
        start++;
    while (end > start && isblank((uint8_t)end[-1]))
        end--;
    return (struct span){start, end - start};
}

static struct span word_after(const char *text)
{
    while (isblank((uint8_t)*text))
        text++;
    return (struct span){text, strcspn(text, BLANKS)};
}

static bool is_made_of(struct span word, const char *characters)
{
    return word.length && strspn(word.start, characters) >= word.length;
}

static bool cut_suffix(struct span *span, const char *suffix)
{
    size_t length = strlen(suffix);
    if (span->length < length || memcmp(end_of(*span) - length, suffix, length) != 0)
        return false;
    span->length -= length;
    return true;
}

static bool parse_time(struct span word, uint64_t *time)
{
    size_t whole = strspn(word.start, DIGITS);
    if (!whole || word.start[whole] != '.' || !cut_suffix(&word, ":"))
        return false;
    struct span fraction = {word.start + whole + 1, word.length - whole - 1};
    if (!is_made_of(fraction, DIGITS))
        return false;
    *time = strtoull(word.start, NULL, 10) * NS_PER_SECOND;
    for (uint64_t i = 0, unit = NS_PER_SECOND / 10; i < fraction.length && unit; i++, unit /= 10)
        *time += (fraction.start[i] - '0') * unit;
    return true;
}

static bool parse_cpu(struct span word, int32_t *cpu)
{
    if (word.length < 3 || *word.start != '[' || !cut_suffix(&word, "]") ||
        !is_made_of((struct span){word.start + 1, word.length - 1}, "-" DIGITS))
        return false;
    long number = strtol(word.start + 1, NULL, 10);
    *cpu = number >= 0 && number <= INT32_MAX ? number : CPU_UNKNOWN;
    return true;
}

static bool parse_ids(struct span word, struct script_head *head)
{
    char *end;
    if (!is_made_of(word, "-/" DIGITS))
        return false;
    long pid = strtol(word.start, &end, 10), tid = pid;
    if (*end == '/' && end > word.start)
        tid = strtol(end + 1, &end, 10);
    if (end != end_of(word))
        return false;
    head->pid = (int32_t)pid;
    head->tid = (int32_t)tid;
    return head->has_tid = true;
}

static bool is_event(struct span word)
{
    return word.length > 1 && end_of(word)[-1] == ':';
}

/* perf pads an address to 16 columns, which tells it from other numbers. */
static bool is_padded_address(const char *previous_end, struct span word)
{
    return word.length <= ADDRESS_WIDTH && end_of(word) - previous_end > ADDRESS_WIDTH &&
           is_made_of(word, HEX_DIGITS);
}

/* With `-F +addr` a data address comes first, so the last address counts. */
static const char *find_frame(const char *text)
{
    const char *frame = NULL;
    struct span first = word_after(text);
    for (struct span word = first; word.length; word = word_after(text = end_of(word)))
        if (is_padded_address(text, word))
            frame = word.start;
    /* The padding may have been squeezed out. */
    if (!frame && is_made_of(first, HEX_DIGITS) && text[-1] == ')')
        return first.start;
    return frame;
}

/* A comm may hold anything, so the fields before the time are read from right to left. */
static void parse_leftwards(const char *line, const struct span *words, size_t count,
                            struct script_head *head)
{
    int32_t cpu;
    if (count >= 2 && is_made_of(words[count - 1], "KUHGgMESp") &&
        (parse_cpu(words[count - 2], &cpu) || is_made_of(words[count - 2], "-/" DIGITS)))
        count--;
    if (count && parse_cpu(words[count - 1], &head->cpu))
        count--;
    if (count && parse_ids(words[count - 1], head))
        count--;
    head->comm = span_between(line, count ? end_of(words[count - 1]) : line);
}

static void parse_rightwards(const char *text, struct script_head *head)
{
    struct span word = word_after(text);
    if (!head->has_period && is_made_of(word, DIGITS) && !is_padded_address(text, word)) {
        head->has_period = true;
        head->period = strtoull(word.start, NULL, 10);
        word = word_after(text = end_of(word));
    }
    if (is_event(word)) {
        head->event = (struct span){word.start, word.length - 1};
        text = end_of(word);
    }
    head->rest = word_after(text).start;
    head->frame = *head->rest ? find_frame(text) : NULL;
}

/* Without a time, the thread's fields end at the event, at an address, or with the line. */
static size_t count_leading_words(const char *line, const struct span *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool may_end_comm = !i && count > 1 && is_made_of(words[1], "/" DIGITS) &&
                            !is_padded_address(end_of(words[0]), words[1]);
        if ((is_event(words[i]) && !may_end_comm) ||
            is_padded_address(i ? end_of(words[i - 1]) : line, words[i]))
            return i;
    }
    return count;
}

/* A comm can hold what looks like a time, but then a thread's id and the real time follow. */
static bool is_in_comm(const char *line, struct span time)
{
    const char *comm_limit = word_after(line).start + MAX_COMM_LENGTH;
    if (end_of(time) > comm_limit)
        return false;
    uint64_t later;
    struct span word = word_after(end_of(time));
    while (word.length && (end_of(word) <= comm_limit || is_made_of(word, "[]-/" DIGITS)))
        word = word_after(end_of(word));
    return parse_time(word, &later);
}

bool script_parse_head(const char *line, struct script_head *head)
{
    struct span words[MAX_HEAD_WORDS];
    size_t count = 0;
    *head = (struct script_head){.pid = -1, .tid = -1, .cpu = CPU_UNKNOWN, .period = 1};
    for (struct span word = word_after(line); word.length && count < MAX_HEAD_WORDS;
         word = word_after(end_of(word))) {
        if (parse_time(word, &head->time) && !is_in_comm(line, word)) {
            head->has_time = true;
            parse_leftwards(line, words, count, head);
            parse_rightwards(end_of(word), head);
            return true;
        }
        words[count++] = word;
    }
    head->time = 0;
    count = count_leading_words(line, words, count);
    const char *rest = count ? end_of(words[count - 1]) : line;
    if (count >= 2 && is_made_of(words[count - 1], DIGITS) &&
        is_made_of(words[count - 2], "[]-/" DIGITS)) {
        head->has_period = true;
        head->period = strtoull(words[--count].start, NULL, 10);
    }
    parse_leftwards(line, words, count, head);
    parse_rightwards(rest, head);
    return head->has_tid || head->event.length || head->frame;
}

/* Symbols hold brackets too, so the module is the last balanced pair, after a blank. */
static struct span cut_module(struct span *text)
{
    unsigned open = 0;
    for (size_t i = text->length; i-- && end_of(*text)[-1] == ')';) {
        open += (text->start[i] == ')') - (text->start[i] == '(');
        if (open)
            continue;
        if (i && text->start[i - 1] != ' ')
            break;
        struct span module = {text->start + i + 1, text->length - i - 2};
        *text = span_between(text->start, text->start + i);
        return module;
    }
    return (struct span){0};
}

static void cut_offset(struct span *symbol)
{
    struct span bare = *symbol;
    while (bare.length && isxdigit((uint8_t)end_of(bare)[-1]))
        bare.length--;
    if (bare.length < symbol->length && cut_suffix(&bare, "+0x") && bare.length)
        *symbol = bare;
}

bool script_parse_frame(const char *line, struct script_frame *frame)
{
    struct span address = word_after(line);
    if (address.length > ADDRESS_WIDTH || !is_made_of(address, HEX_DIGITS))
        return false;
    *frame = (struct script_frame){.address = strtoull(address.start, NULL, 16)};
    struct span text = {end_of(address), strlen(end_of(address))};
    frame->is_inlined = cut_suffix(&text, INLINED_MARK);
    text = span_between(text.start, end_of(text));
    if (!frame->is_inlined)
        frame->module = cut_module(&text);
    cut_offset(&frame->module); /* -F +dsoff */
    cut_offset(&text);
    frame->symbol = text;
    return true;
}

bool script_pads_comm(const char *line, const struct script_head *head)
{
    return (head->has_tid || head->event.length) && *line == ' ' &&
           end_of(head->comm) == line + MAX_COMM_LENGTH + 1;
}

bool script_is_source_code(const char *line)
{
    return *line == '|' && is_made_of(word_after(line + 1), DIGITS) && isdigit((uint8_t)line[1]);
}

bool script_parse_source(const char *line, struct script_source *source)
{
    if (line[0] != ' ' || line[1] != ' ' || isblank((uint8_t)line[2]))
        return false;
    struct span text = {line + 2, strlen(line + 2)};
    *source = (struct script_source){.is_inlined = cut_suffix(&text, INLINED_MARK)};
    const char *colon = memrchr(text.start, ':', text.length);
    if (colon && is_made_of(span_between(colon + 1, end_of(text)), DIGITS)) {
        source->line = strtoul(colon + 1, NULL, 10);
        if (source->line)
            source->file = span_between(text.start, colon);
        return true;
    }
    /* Without a line perf gives MODULE[ADDRESS] or SYMBOL+OFFSET. */
    return word_after(text.start).length >= text.length || end_of(text)[-1] == ']';
}
