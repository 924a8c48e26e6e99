#include "unit.h"

#include <string.h>

void check_outcome(struct usp_error *error, enum usp_code code, const char *words, const char *file,
                   int line)
{
    bool as_expected = usp_error_code(error) == code && strstr(usp_error_message(error), words);
    if (!as_expected)
        print_error("expected code %d with \"%s\", got %d: %s\n", code, words,
                    usp_error_code(error), usp_error_message(error));
    usp_error_free(error);
    if (!as_expected)
        _fail(file, line);
}

/* SplitMix64. */
uint64_t random_next(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9ULL;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebULL;
    return mixed ^ mixed >> 31;
}

uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return random_next(seed) % limit;
}
