/* A recording. Unless its first byte is 0, its checksums are put right, so that it is decoded. */
#include <xxhash.h>
#include <zlib.h>

#include "analysis/flat_table.h"
#include "analysis/survey.h"
#include "export/export.h"
#include "spool/layout.h"

#define PAYLOAD_HASH_OFFSET 40
#define STORED_SIZE_OFFSET 52
#define CHECKSUM_OFFSET 60
/* What a few compressed bytes may stand for is tested elsewhere; here it would only cost time. */
#define MOST_RAW_BYTES (1 << 18)
#define MOST_OUTPUT (1 << 20)

static void mend_checksums(uint8_t *data, size_t size)
{
    for (size_t at = SPOOL_FILE_HEADER_SIZE; at + CHUNK_HEADER_SIZE <= size;) {
        uint8_t *header = data + at;
        uint32_t stored_size;
        memcpy(&stored_size, header + STORED_SIZE_OFFSET, sizeof(stored_size));
        at += CHUNK_HEADER_SIZE + (size_t)stored_size;
        if (at > size)
            return;
        uint64_t hash = XXH3_64bits(header + CHUNK_HEADER_SIZE, stored_size);
        memcpy(header + PAYLOAD_HASH_OFFSET, &hash, sizeof(hash));
        uint32_t checksum = crc32(0, header, CHECKSUM_OFFSET);
        memcpy(header + CHECKSUM_OFFSET, &checksum, sizeof(checksum));
    }
}

static struct usp_error *load(struct recording *recording, const uint8_t *data, size_t size)
{
    AUTO(chunk_parser) *parser = chunk_parser_new();
    TRY_ALLOC(parser);
    TRY(chunk_parser_feed(parser, data, size));
    chunk_parser_finish(parser);
    for (struct chunk_sink *sink = recording_sink(recording);;) {
        AUTO(chunk) *chunk = NULL;
        TRY(chunk_parser_next(parser, &chunk));
        if (!chunk)
            return NULL;
        if (chunk->header.raw_size <= MOST_RAW_BYTES)
            TRY(sink->put(sink, chunk));
    }
}

static struct usp_error *count_output(void *total, const void *data, size_t size)
{
    (void)data;
    return (*(size_t *)total += size) > MOST_OUTPUT ? error_new(USP_ERROR_LIMIT, "enough") : NULL;
}

static struct usp_error *analyse(struct recording *recording)
{
    CLEANUP(survey_free) struct survey survey = {0};
    CLEANUP(flat_table_free) struct flat_table table = {0};
    AUTO(selection) *selection = NULL;
    TRY(survey_take(&survey, recording));
    TRY(selection_new(recording, &(struct filter){.includes_idle = true}, NULL, &selection));
    TRY(flat_table_build(&table, selection, KEY_BIT(KEY_FUNCTION), false));
    uint64_t selves = 0;
    vector_each(row, &table.rows)
        selves += row->self;
    if (selves != survey.totals.samples)
        abort();
    for (const struct export_format *format = export_formats; format->name; format++) {
        size_t total = 0;
        CLEANUP(outlet_free) struct outlet out = {count_output, &total};
        struct export_job job = {selection, &out, .title = "", .shows_tracking = true};
        if (!format->writes_folder)
            error_discard(export_run(format, &job));
    }
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *copy = malloc(size + 1);
    AUTO(recording) *recording = recording_new();
    if (!copy || !recording)
        return 0;
    memcpy(copy, data, size);
    if (size && *copy)
        mend_checksums(copy, size);
    if (!error_discard(load(recording, copy, size)))
        error_discard(analyse(recording));
    return 0;
}
