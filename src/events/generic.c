#include "events/generic.h"
#include "base/suggestions.h"
#include "base/text.h"

#include <strings.h>

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id

static const struct generic_event simple_events[] = {
    {SOFTWARE(CPU_CLOCK), "cpu-clock", NULL, "time on a CPU, by a timer"},
    {SOFTWARE(TASK_CLOCK), "task-clock", NULL, "a task's running time, by a timer"},
    {SOFTWARE(PAGE_FAULTS), "page-faults", "faults", "all page faults"},
    {SOFTWARE(PAGE_FAULTS_MIN), "minor-faults", NULL, "page faults served from memory"},
    {SOFTWARE(PAGE_FAULTS_MAJ), "major-faults", NULL, "page faults that waited for I/O"},
    {SOFTWARE(CONTEXT_SWITCHES), "context-switches", "cs", "a task leaves a CPU"},
    {SOFTWARE(CPU_MIGRATIONS), "cpu-migrations", "migrations", "a task moves to another CPU"},
    {SOFTWARE(CGROUP_SWITCHES), "cgroup-switches", NULL, "a switch to a task of another cgroup"},
    {SOFTWARE(ALIGNMENT_FAULTS), "alignment-faults", NULL, "unaligned accesses that trapped"},
    {SOFTWARE(EMULATION_FAULTS), "emulation-faults", NULL, "instructions that the kernel emulated"},
    {SOFTWARE(BPF_OUTPUT), "bpf-output", NULL, "what a BPF program sends to this event"},
    {SOFTWARE(DUMMY), "dummy", NULL, "never occurs"},
    {HARDWARE(CPU_CYCLES), "cycles", "cpu-cycles", "core clock cycles"},
    {HARDWARE(INSTRUCTIONS), "instructions", NULL, "instructions retired"},
    {HARDWARE(CACHE_REFERENCES), "cache-references", NULL, "usually of the last-level cache"},
    {HARDWARE(CACHE_MISSES), "cache-misses", NULL, "usually of the last-level cache"},
    {HARDWARE(BRANCH_INSTRUCTIONS), "branches", "branch-instructions", "branches retired"},
    {HARDWARE(BRANCH_MISSES), "branch-misses", NULL, "branches mispredicted"},
    {HARDWARE(BUS_CYCLES), "bus-cycles", NULL, "bus clock cycles"},
    {HARDWARE(STALLED_CYCLES_FRONTEND), "stalled-cycles-frontend", "idle-cycles-frontend",
     "cycles with nothing to issue"},
    {HARDWARE(STALLED_CYCLES_BACKEND), "stalled-cycles-backend", "idle-cycles-backend",
     "cycles with nothing to retire"},
    {HARDWARE(REF_CPU_CYCLES), "ref-cycles", NULL, "cycles at the nominal frequency"},
};

#define MAX_SPELLINGS 5
typedef const char *const spellings[MAX_SPELLINGS];

/* These three are indexed by the kernel's numbers. The first spelling is the one listed. */
static spellings caches[] = {
    {"L1-dcache", "l1-d", "l1d", "L1-data"},
    {"L1-icache", "l1-i", "l1i", "L1-instruction"},
    {"LLC", "L2"},
    {"dTLB", "d-tlb", "Data-TLB"},
    {"iTLB", "i-tlb", "Instruction-TLB"},
    {"branch", "bpu", "btb", "bpc"},
    {"node"},
};
static spellings operations[] = {
    {"load", "loads", "read"},
    {"store", "stores", "write"},
    {"prefetch", "prefetches", "speculative-read", "speculative-load"},
};
static spellings results[] = {
    {"refs", "Reference", "ops", "access"},
    {"misses", "miss"},
};

static bool cache_has_operation(unsigned cache, unsigned operation)
{
    if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
        return operation == PERF_COUNT_HW_CACHE_OP_READ;
    return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

static uint64_t cache_config(unsigned cache, unsigned operation, unsigned result)
{
    return cache | operation << 8 | result << 16;
}

static bool cache_event_at(size_t index, struct generic_event *event)
{
    for (unsigned cache = 0; cache < ARRAY_SIZE(caches); cache++) {
        for (unsigned i = 0; i < 2 * ARRAY_SIZE(operations); i++) {
            unsigned operation = i / 2, is_miss = i % 2;
            if (!cache_has_operation(cache, operation) || index--)
                continue;
            *event = (struct generic_event){PERF_TYPE_HW_CACHE,
                                            cache_config(cache, operation, is_miss), .summary = ""};
            snprintf(event->name, sizeof(event->name), "%s-%s%s", caches[cache][0],
                     operations[operation][!is_miss], is_miss ? "-misses" : "");
            return true;
        }
    }
    return false;
}

bool generic_event_at(size_t index, struct generic_event *event)
{
    if (index >= ARRAY_SIZE(simple_events))
        return cache_event_at(index - ARRAY_SIZE(simple_events), event);
    *event = simple_events[index];
    return true;
}

/* The row of the table that `*text` starts with, or -1. Steps over the word and its hyphen. */
static int take_word(const char **text, spellings *table, size_t rows)
{
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < MAX_SPELLINGS && table[row][i]; i++) {
            size_t length = strlen(table[row][i]);
            if (strncasecmp(*text, table[row][i], length) != 0)
                continue;
            const char *rest = *text + length;
            if (!*rest || (*rest == '-' && rest[1])) {
                *text = rest + (*rest == '-');
                return (int)row;
            }
        }
    }
    return -1;
}

/* CACHE[-OPERATION][-RESULT], the last two in either order. */
static bool parse_cache_event(const char *name, uint64_t *config)
{
    int cache = take_word(&name, caches, ARRAY_SIZE(caches));
    int result = take_word(&name, results, ARRAY_SIZE(results));
    int operation = take_word(&name, operations, ARRAY_SIZE(operations));
    if (result < 0)
        result = take_word(&name, results, ARRAY_SIZE(results));
    if (cache < 0 || *name || !cache_has_operation(cache, MAX(operation, 0)))
        return false;
    *config = cache_config(cache, MAX(operation, 0), MAX(result, 0));
    return true;
}

bool parse_raw_code(const char *name, uint64_t *config)
{
    if (*name != 'r')
        return false;
    const char *digits = name + (starts_with(name, "r0x") ? 3 : 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (!length || length > 16 || digits[length])
        return false;
    *config = strtoull(digits, NULL, 16);
    return true;
}

bool generic_event_find(const char *name, struct perf_event_attr *attr)
{
    for (size_t i = 0; i < ARRAY_SIZE(simple_events); i++) {
        const struct generic_event *event = &simple_events[i];
        if (!strcasecmp(name, event->name) || (event->alias && !strcasecmp(name, event->alias))) {
            attr->type = event->type;
            attr->config = event->config;
            return true;
        }
    }
    uint64_t config;
    if (parse_cache_event(name, &config))
        attr->type = PERF_TYPE_HW_CACHE;
    else if (parse_raw_code(name, &config))
        attr->type = PERF_TYPE_RAW;
    else
        return false;
    attr->config = config;
    return true;
}

void generic_event_suggest(struct suggestions *suggestions)
{
    struct generic_event event;
    for (size_t i = 0; generic_event_at(i, &event); i++) {
        suggestions_offer(suggestions, event.name);
        if (event.alias)
            suggestions_offer(suggestions, event.alias);
    }
}
