#include <pthread.h>

#include "base/error.h"
#include "inprocess/sampler/sampled_thread.h"

/* The signal handler reads one text while the next is put together in the other. */
struct label_texts {
    char texts[2][MAX_LABELS_SIZE];
};

static pthread_key_t texts_key;
static int key_failure;

static void free_texts(void *texts)
{
    thread_labels = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    free(texts);
}

static void create_key(void)
{
    key_failure = pthread_key_create(&texts_key, free_texts);
}

static struct usp_error *find_spare_text(char **spare)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    if (key_failure)
        return error_system(key_failure, "cannot keep labels for each thread");
    struct label_texts *own = pthread_getspecific(texts_key);
    if (!own) {
        AUTO_FREE struct label_texts *made = malloc(sizeof(*made));
        TRY_ALLOC(made && !pthread_setspecific(texts_key, made));
        own = TAKE(made);
    }
    *spare = own->texts[thread_labels == own->texts[0]];
    return NULL;
}

struct usp_error *usp_label_set(const char *key, const char *value)
{
    if (!key || !*key || strpbrk(key, "=\n") || (value && strchr(value, '\n')))
        return error_new(USP_ERROR_USAGE,
                         "a label needs a key without '=', and may hold no line break");
    char *text;
    TRY(find_spare_text(&text));
    char *end = text;
    size_t key_length = strlen(key), value_length = value ? strlen(value) : 0;
    for (const char *line = thread_labels ?: ""; *line;) {
        size_t length = strcspn(line, "\n");
        if (strncmp(line, key, key_length) != 0 || line[key_length] != '=')
            end = mempcpy(mempcpy(end, line, length), "\n", 1);
        line += length + (line[length] == '\n');
    }
    if (value && (size_t)(end - text) + key_length + value_length + 2 > MAX_LABELS_SIZE)
        return error_new(USP_ERROR_LIMIT,
                         "a thread's labels may take %d bytes in all; shorten or remove some",
                         MAX_LABELS_SIZE - 1);
    if (value)
        stpcpy(stpcpy(stpcpy(end, key), "="), value);
    else
        end[end > text ? -1 : 0] = '\0';
    atomic_signal_fence(memory_order_seq_cst);
    thread_labels = text;
    return NULL;
}

void usp_label_clear(void)
{
    thread_labels = NULL;
}
