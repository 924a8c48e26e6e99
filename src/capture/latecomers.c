#include "capture/latecomers.h"

#include <sys/timerfd.h>

#include "base/clock.h"
#include "capture/tracker.h"

#define FIRST_LOOK (2 * NS_PER_MS)
#define LONGEST_FORK (2 * NS_PER_SECOND)

void latecomers_expect(struct plan *plan)
{
    plan->capture->keeps_births = plan->capture->options.needs.attaches;
}

static void look_again_in(const struct plan *plan, uint64_t delay)
{
    timerfd_settime(plan->latecomer_timer, 0, &(struct itimerspec){.it_value = timespec_of(delay)},
                    NULL);
}

void latecomers_schedule(struct plan *plan)
{
    plan->last_change = clock_now();
    if (plan->capture->keeps_births)
        look_again_in(plan, FIRST_LOOK);
}

int capture_latecomer_watch(const struct capture *capture)
{
    return capture->plan->latecomer_timer;
}

/* A thread forks once at a time, so only its first child after the opening is in doubt. */
static bool may_have_missed(struct attachment *attachment, const struct birth *birth)
{
    struct map_entry *parent = map_find(&attachment->threads, birth->parent_tid);
    if (!parent || map_find(&attachment->threads, birth->child.tid))
        return false;
    if (birth->time <= parent->value)
        return true;
    bool was_forking = parent->value & MAY_BE_FORKING;
    parent->value &= ~MAY_BE_FORKING;
    return was_forking && birth->time - parent->value < LONGEST_FORK;
}

static struct usp_error *cover(struct census *census, struct attachment *attachment,
                               struct member child)
{
    bool has_grown;
    struct usp_error *error =
        attachment_cover(attachment, &(member_list){.items = &child, .count = 1}, &has_grown);
    attachment_set_enabled(attachment, !attachment->event || !census->capture->plan->is_paused);
    if (error)
        observer_notice(census->capture->options.observer, "samples of %d may be missing: %s",
                        child.tid, usp_error_message(error));
    usp_error_free(error);
    return attachment->event ? NULL : census_adopt_late(census, child);
}

static struct usp_error *cover_births(struct census *census, void *context)
{
    struct plan *plan = context;
    vector_each(birth, &census->births)
        vector_each(attachment, &plan->attachments)
            if ((*attachment)->target && may_have_missed(*attachment, birth))
                TRY(cover(census, *attachment, birth->child));
    census->births.count = 0;
    uint64_t age = clock_now() - plan->last_change;
    plan->capture->keeps_births = age < LONGEST_FORK;
    look_again_in(plan, age < LONGEST_FORK ? MAX(age / 2, FIRST_LOOK) : 0);
    return NULL;
}

struct usp_error *capture_cover_latecomers(struct capture *capture)
{
    return tracker_with_census(capture->tracker, cover_births, capture->plan);
}
