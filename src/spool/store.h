/* The inside of a recording, shared by the files that fill it and those that read it. */
#pragma once

#include "base/intern.h"
#include "base/thread.h"
#include "spool/payload.h"
#include "spool/recording.h"

/* A chunk in memory, or else in one of the recording's files. */
struct stored_chunk {
    struct chunk_place place;
    int fd;
};

typedef VECTOR(struct stored_chunk) chunk_list;

struct stored_function {
    uint64_t start, size;
    uint64_t reach; /* the last offset in this or any that starts earlier */
    uint64_t arrival;
    const char *name, *module;
    bool is_idle;
    const struct function *function; /* or NULL; it was right at `generation` */
    uint64_t generation;
};

struct stored_binary {
    struct recorded_binary public;
    unsigned users; /* ids in sources that mean it */
};

/* What one source says about one binary id, which it may not have defined yet. */
struct binary_slot {
    struct stored_binary *binary;
    int64_t address_delta;
    const char *provenance;
    bool has_names;
    VECTOR(struct stored_function) functions;
    size_t sorted_count;
    struct map chains;       /* struct source_chain, outermost first, by offset */
    struct map locations[2]; /* struct stored_location by is_return and offset */
};

struct event_slot {
    struct recorded_event *event;
    struct event_info layout;
};

struct stored_source {
    struct recorded_source public;
    VECTOR(struct property) properties;
    struct map property_places; /* by the address of the interned key */
    struct map events;          /* struct event_slot by id */
    struct map binaries;        /* struct binary_slot by id */
    struct map segments;        /* struct stored_segment by number */
    struct map waiting;         /* by the id of an undefined event: the last segment that has it */
};

struct stored_segment {
    struct segment public; /* `event` is NULL while it waits for its definition */
    const struct event_info *layout;
    uint32_t number, event_id;
    chunk_list chunks;   /* by sequence */
    uint64_t unreadable; /* samples that decoding found to be out of reach */
    /* While it waits: its place in `waiting_segments`, and the next in a ring of its event's. */
    size_t waiting_place;
    struct stored_segment *next_waiting;
    /* For recording_consume. */
    struct sample_decoder *decoder;
    uint64_t last_round;
};

typedef VECTOR(struct stored_segment *) segment_list;

struct recording {
    struct chunk_sink sink;
    pthread_mutex_t mutex; /* held while adding, naming and noting damage */
    struct arena arena;
    struct intern_table strings;
    uint64_t definitions_size; /* an estimate, without the strings */
    struct opener opener;
    VECTOR(int) files;
    struct map seen_definitions, seen_others; /* identities of chunks */
    struct damage damage;
    struct map bad_chunks; /* identities of those whose damage is counted */
    struct stream_totals totals[CHUNK_END];
    struct time_range times;

    VECTOR(struct stored_source *) sources;
    struct map source_of_id;
    VECTOR(struct recorded_event *) events;
    struct map event_of_name; /* by the address of the interned name */
    VECTOR(struct stored_binary *) binaries;
    struct map binary_of_key; /* likewise */
    VECTOR(struct recorded_note) notes;
    struct arena note_texts;
    bool notes_are_sorted;
    chunk_list records; /* tracking, carried and AUX */
    segment_list segments, waiting_segments;
    uint64_t round; /* of recording_consume */

    uint64_t generation; /* rises whenever a name may have changed */
    struct intern_table thread_keys, function_keys;
    VECTOR(struct recorded_thread *) threads;
    VECTOR(struct function *) functions;
    uint32_t location_count;
};

static inline struct stored_source *stored_source_of(const struct recorded_source *source)
{
    return CONTAINER_OF(source, struct stored_source, public);
}

/* The caller holds the mutex for these. */
MUST_USE struct usp_error *store_find_source(struct recording *recording, uint64_t id,
                                             struct stored_source **source);
MUST_USE struct usp_error *store_find_slot(struct recording *recording,
                                           struct stored_source *source, uint32_t binary,
                                           struct binary_slot **slot);
/* Takes in a catalog, symbols or notes chunk. */
MUST_USE struct usp_error *store_absorb(struct recording *recording, struct stored_source *source,
                                        const struct chunk *chunk);
MUST_USE struct usp_error *store_define_event(struct recording *recording,
                                              struct stored_source *source,
                                              const struct event_info *event);
/* Shows readers the segments that waited for this event, which is now defined. */
MUST_USE struct usp_error *store_admit_segments(struct recording *recording,
                                                struct stored_source *source, uint32_t event_id);
void store_free_source(struct stored_source *source);
void store_free_segment(struct stored_segment *segment);
void store_release_chunks(chunk_list *chunks);

/* These take the mutex. */

/* `*chunk` is NULL if it is damaged, which is then counted. */
MUST_USE struct usp_error *store_load(struct recording *recording,
                                      const struct stored_chunk *stored, struct chunk **chunk);
/* Counts the chunk as malformed, once, if that is what `error` says; else returns the error. */
MUST_USE struct usp_error *store_forgive(struct recording *recording,
                                         const struct stored_chunk *stored,
                                         struct usp_error *error);
/* `stored` is the thread as a chunk has it. */
MUST_USE struct usp_error *store_find_thread(struct recording *recording,
                                             const struct recorded_source *source,
                                             struct bytes stored,
                                             const struct recorded_thread **thread);
