#include "stream/subscription.h"

#include "base/text.h"
#include "stream/address.h"

struct usp_error *subscription_open(const char *source, const struct subscription_options *options,
                                    struct subscription **subscription)
{
    struct subscription_options complete = *options;
    if (!complete.kinds)
        complete.kinds = ALL_KINDS;
    if (starts_with(source, NATS_PREFIX))
        return nats_subscription_open(source, &complete, subscription);
    TRY(refuse_other_url(source));
    if (options->host_count || options->since || options->until != UNTIL_ENDED)
        return error_new(USP_ERROR_USAGE, "--from, --since and --until need a nats:// source");
    return pipe_subscription_open(source, &complete, subscription);
}

void subscription_free(struct subscription *subscription)
{
    if (subscription)
        subscription->type->destroy(subscription);
}

struct usp_error *subscription_next(struct subscription *subscription, uint64_t deadline,
                                    struct chunk **chunk)
{
    *chunk = NULL;
    return subscription->has_ended ? NULL : subscription->type->next(subscription, deadline, chunk);
}

void subscription_restart(struct subscription *subscription)
{
    if (subscription->type->restart)
        subscription->type->restart(subscription);
}
