/* Changes to a recording that is under way, and its status. */
#include <sys/eventfd.h>

#include "base/clock.h"
#include "record/requests.h"
#include "record/sampling.h"
#include "stream/address.h"

/* How long a copy that ends now waits for the names of its functions, and then for the disk. */
#define CLOSING_PATIENCE (5 * NS_PER_SECOND)

static bool includes(const struct change *changes, size_t count, enum change_kind kind)
{
    for (size_t i = 0; i < count; i++)
        if (changes[i].kind == kind)
            return true;
    return false;
}

static struct usp_error *request(struct recorder *recorder, const struct change *change)
{
    if (change->kind == CHANGE_ADD_OUTPUT)
        return hub_prepare(recorder->hub, change->text);
    if (change->kind == CHANGE_REMOVE_OUTPUT)
        return hub_prepare_removal(recorder->hub, change->text);
    CLEANUP(event_list_free) struct event_list events = {0};
    TRY(change_parse_events(change, &events));
    return sampling_request(recorder, change, &events);
}

static struct usp_error *prepare(struct recorder *recorder, const struct change *changes,
                                 size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(request(recorder, &changes[i]));
    TRY(sampling_prepare(recorder));
    if (includes(changes, count, CHANGE_REMOVE_OUTPUT))
        TRY(recorder_flush(recorder, clock_now() + CLOSING_PATIENCE));
    return hub_commit(recorder->hub);
}

static struct usp_error *store(struct recorder *recorder, struct change change, uint64_t time)
{
    AUTO_FREE char *address = NULL;
    if (change.kind == CHANGE_ADD_OUTPUT || change.kind == CHANGE_REMOVE_OUTPUT)
        TRY_ALLOC(change.text = address = address_without_secrets(change.text));
    CLEANUP(buffer_free) struct buffer text = {0};
    change_describe(&change, &text);
    TRY(buffer_check(&text));
    bool is_mark = change.kind == CHANGE_MARK;
    return spool_add_note(recorder->collector.source,
                          &(struct note){is_mark ? NOTE_MARK : NOTE_CHANGE, time, NOTE_ANY_EVENT,
                                         CPU_UNKNOWN,
                                         .text = is_mark ? change.text : buffer_text(&text)});
}

static struct usp_error *dump(struct recorder *recorder, struct buffer *report)
{
    AUTO_FREE char *paths = NULL;
    TRY(recorder_flush(recorder, clock_now() + CLOSING_PATIENCE));
    TRY(hub_dump(recorder->hub, &paths));
    buffer_printf(report, "%s\n", paths);
    return NULL;
}

struct usp_error *recorder_apply(struct recorder *recorder, const struct change *changes,
                                 size_t count, struct buffer *report)
{
    HOLD(&recorder->mutex);
    if (recorder->is_stopped)
        return error_new(USP_ERROR_NOT_FOUND, "the recording has ended");
    struct usp_error *refusal = prepare(recorder, changes, count);
    if (refusal) {
        sampling_abort(recorder);
        hub_abort(recorder->hub);
        return refusal;
    }
    uint64_t time = sampling_now(recorder);
    TRY(sampling_commit(recorder));
    for (size_t i = 0; i < count; i++)
        TRY(store(recorder, changes[i], time));
    if (includes(changes, count, CHANGE_REMOVE_OUTPUT))
        hub_drain(recorder->hub, clock_now() + CLOSING_PATIENCE);
    if (includes(changes, count, CHANGE_ROTATE)) {
        TRY(sampling_flush(recorder));
        TRY(hub_rotate(recorder->hub));
    }
    if (includes(changes, count, CHANGE_DUMP))
        TRY(dump(recorder, report));
    if (includes(changes, count, CHANGE_STOP))
        eventfd_write(recorder->done_fd, 1);
    return NULL;
}

static void status_free(struct recorder_status *status)
{
    capture_status_free(&status->capture);
    hub_status_free(&status->outputs);
}

struct usp_error *
recorder_with_status(struct recorder *recorder,
                     struct usp_error *(*use)(const struct recorder_status *status, void *context),
                     void *context)
{
    HOLD(&recorder->mutex);
    CLEANUP(status_free)
    struct recorder_status status = {recorder->unwinder, clock_now() - recorder->started,
                                     recorder_tally(recorder)};
    TRY(sampling_get_status(recorder, &status.capture));
    TRY(hub_get_status(recorder->hub, &status.outputs));
    return use(&status, context);
}
