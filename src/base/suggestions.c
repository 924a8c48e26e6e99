#include "base/suggestions.h"

#include <ctype.h>

/* Edits between the first 63 letters of two words, ignoring case. */
static unsigned edit_distance(const char *a, const char *b)
{
    unsigned row[64];
    size_t a_length = strnlen(a, 63), b_length = strnlen(b, 63);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        unsigned diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            unsigned replaced = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j]));
            unsigned shifted = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, shifted);
        }
    }
    return row[b_length];
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate)
{
    unsigned distance = edit_distance(suggestions->typed, candidate);
    if (distance > 1 + strlen(suggestions->typed) / 3 && !strstr(candidate, suggestions->typed))
        return;
    unsigned place = 0;
    for (; place < suggestions->count && suggestions->best[place].distance <= distance; place++)
        if (!strcmp(suggestions->best[place].name, candidate))
            return;
    if (place == ARRAY_SIZE(suggestions->best))
        return;
    suggestions->count = MIN(suggestions->count + 1, ARRAY_SIZE(suggestions->best));
    for (unsigned i = suggestions->count - 1; i > place; i--)
        suggestions->best[i] = suggestions->best[i - 1];
    suggestions->best[place].distance = distance;
    snprintf(suggestions->best[place].name, sizeof(suggestions->best[place].name), "%s", candidate);
}

void suggestions_put(const struct suggestions *suggestions, struct buffer *out)
{
    for (unsigned i = 0; i < suggestions->count; i++) {
        bool is_last = i + 1 == suggestions->count;
        const char *before = !i ? "; did you mean " : is_last ? " or " : ", ";
        buffer_printf(out, "%s%s%s", before, suggestions->best[i].name, is_last ? "?" : "");
    }
}
