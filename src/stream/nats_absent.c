/* Stands in for the NATS parts in a build without libnats. */
#include "stream/output.h"
#include "stream/subscription.h"

#ifndef HAVE_NATS

static struct usp_error *refuse(void)
{
    return error_new(USP_ERROR_UNSUPPORTED,
                     "this unspool was built without NATS; install libnats-dev and build it again");
}

struct usp_error *nats_output_new(const char *url, const struct hub_options *options,
                                  struct output **output)
{
    (void)url, (void)options, (void)output;
    return refuse();
}

struct usp_error *nats_subscription_open(const char *url,
                                         const struct subscription_options *options,
                                         struct subscription **subscription)
{
    (void)url, (void)options, (void)subscription;
    return refuse();
}

#endif
