/* Shared by the two halves of importing perf.data: the order of work, and each record's fate. */
#pragma once

#include "import/deferred.h"
#include "import/perf_import.h"
#include "import/sample_pool.h"

/* Decides which held samples and changes nothing can come before any more. */
struct rounds {
    uint64_t newest_at_last; /* the newest moment when the last round ended */
    uint64_t safe;           /* all moments up to here have been read */
    uint64_t ended_at;       /* the last round, on our clock */
};

struct perf_importer {
    struct import_job *job;
    struct perf_header header;
    struct perf_catalog catalog;
    struct machine machine;
    struct deferred_chains deferred;
    struct sample_pool *pool;
    struct buffer scratch;

    uint64_t newest_time, newest_moment;
    uint64_t lost_in_rings, lost_in_totals;

    bool is_stream; /* it can be read only once */
    struct rounds rounds;
    uint64_t forgotten_until, next_forgetting, next_flush, next_ageing;
    uint64_t bytes_done, bytes_total, next_progress;
};

/* Sends a record to the pool, the machine, the notes or the carried records. */
MUST_USE struct usp_error *perf_importer_route(struct perf_importer *importer,
                                               const struct perf_record *record);
/* Records the losses that only perf's closing totals tell of. */
MUST_USE struct usp_error *perf_importer_settle_losses(struct perf_importer *importer);
