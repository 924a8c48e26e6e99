/* The names of one source of a recording: those that stay, and those that are added. */
#pragma once

#include "import/renaming.h"
#include "spool/recording.h"
#include "spool/writer.h"

struct source_renaming;

/* The recorded source and the options outlive it. */
MUST_USE struct usp_error *source_renaming_new(const struct recorded_source *source,
                                               const struct renaming_options *options,
                                               struct source_renaming **renaming);
void source_renaming_free(struct source_renaming *renaming);

/* First, each location that the source's samples have. */
MUST_USE struct usp_error *source_renaming_saw(struct source_renaming *renaming,
                                               const struct location *location);
/* Then this, with the sink that all the rest writes to. */
MUST_USE struct usp_error *source_renaming_start(struct source_renaming *renaming,
                                                 struct chunk_sink *sink,
                                                 struct renaming_summary *summary);
/* Writes what the policy leaves of a catalog, symbols or carried chunk. */
MUST_USE struct usp_error *source_renaming_copy(struct source_renaming *renaming,
                                                const struct chunk *chunk);
/* Looks for the names that are missing; call it after the copying of definitions. */
MUST_USE struct usp_error *source_renaming_add(struct source_renaming *renaming);
MUST_USE struct usp_error *source_renaming_flush(struct source_renaming *renaming);
