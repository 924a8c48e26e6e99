#include "capture/bursts.h"

#include "base/clock.h"
#include "base/macros.h"

#define NEGLIGIBLE (128 << 10)
/* By then the timelines have forgotten the burst's processes. */
#define CALM_TIME (3 * NS_PER_SECOND)

bool burst_has_passed(struct bursts *bursts, uint64_t total, uint64_t now)
{
    uint64_t recent = total - bursts->total;
    bursts->total = total;
    if (2 * recent + NEGLIGIBLE >= bursts->peak) {
        *bursts = (struct bursts){total, MAX(bursts->peak, recent), now};
        return false;
    }
    if (now - bursts->peak_time < CALM_TIME)
        return false;
    *bursts = (struct bursts){total, recent, now};
    return true;
}
