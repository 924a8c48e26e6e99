#include "analysis/losses.h"

void losses_add(struct losses *losses, const struct note *note)
{
    losses->throttles += note->kind == NOTE_THROTTLE;
    if (note->kind != NOTE_LOSS)
        return;
    losses->by_cause[note->cause] += note->count;
    if (note->cause != LOSS_TRACKING)
        losses->samples += note->count;
}

struct losses selection_losses(const struct selection *selection)
{
    struct losses losses = {0};
    size_t count;
    const struct recorded_note *notes = recording_notes(selection_recording(selection), &count);
    for (size_t i = 0; i < count; i++)
        if (selection_has_note(selection, &notes[i]))
            losses_add(&losses, &notes[i].note);
    return losses;
}
