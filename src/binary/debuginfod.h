/* Downloads by build ID. libdebuginfod is loaded only when the user asks for that. */
#pragma once

#include "binary/file_search.h"

struct debuginfod;

/* Fails if the library is not installed, or no server is named. */
MUST_USE struct usp_error *debuginfod_load(const struct observer *observer,
                                           struct debuginfod **debuginfod);
void debuginfod_unload(struct debuginfod *debuginfod);

enum download_kind {
    DOWNLOAD_EXECUTABLE,
    DOWNLOAD_DEBUG_FILE,
};

/* Downloads the file with the search's build ID and tries it. `debuginfod` may be NULL. */
void debuginfod_try(struct debuginfod *debuginfod, enum download_kind kind,
                    struct file_search *search);
void debuginfod_stop(struct debuginfod *debuginfod);
