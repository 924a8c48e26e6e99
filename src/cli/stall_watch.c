#include "cli/stall_watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/messages.h"

#define CHECK_INTERVAL_MS 1000
#define PATIENCE (2 * NS_PER_SECOND)

static void *watch_hub(void *argument)
{
    struct stall_watch *watch = argument;
    bool has_offered = false;
    unsigned signals_at_offer = 0;
    while (poll(&(struct pollfd){watch->stop_fd, POLLIN}, 1, CHECK_INTERVAL_MS) <= 0) {
        AUTO_FREE char *name = hub_find_stalled(watch->hub, PATIENCE);
        unsigned signals = *watch->stop_signals;
        if (!name) {
            has_offered = false;
        } else if (has_offered && signals > signals_at_offer) {
            say("gave up on %s; what was written before can be read", name);
            _exit(EXIT_ERROR);
        } else if (!has_offered && (signals || watch->is_closing)) {
            say("waiting for %s, which takes no data; Ctrl-C gives it up", name);
            has_offered = true;
            signals_at_offer = signals;
        }
    }
    return NULL;
}

struct usp_error *stall_watch_start(struct stall_watch *watch)
{
    if ((watch->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_system(errno, "cannot make an eventfd");
    struct usp_error *error = thread_start(&watch->thread, "usp-stalls", watch_hub, watch);
    if (error)
        auto_close(&watch->stop_fd);
    return error;
}

void stall_watch_stop(struct stall_watch *watch)
{
    eventfd_write(watch->stop_fd, 1);
    pthread_join(watch->thread, NULL);
    auto_close(&watch->stop_fd);
}
