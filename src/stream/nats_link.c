#ifdef HAVE_NATS
#include "stream/nats_link.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "stream/address.h"

#define MAX_SUBJECT_SIZE 200
#define PING_INTERVAL_MS 10000
#define HEADER_ROOM 512
/* Of a stream that is made here. */
#define STREAM_MAX_AGE (24 * 3600 * NS_PER_SECOND)

static bool fits_token(char letter)
{
    return isalnum((unsigned char)letter) || letter == '-' || letter == '_';
}

static void make_token(char *text)
{
    for (; *text; text++)
        if (!fits_token(*text))
            *text = '_';
}

struct host_token host_token_of(const char *host)
{
    struct host_token token;
    snprintf(token.text, sizeof(token.text), "%s", *host ? host : "_");
    make_token(token.text);
    return token;
}

static bool is_plain_subject(const char *subject)
{
    char previous = '.';
    for (const char *letter = subject; *letter; previous = *letter++)
        if (*letter == '.' ? previous == '.' : !fits_token(*letter))
            return false;
    return previous != '.' && strlen(subject) <= MAX_SUBJECT_SIZE;
}

static struct usp_error *split_address(struct nats_link *link, const char *url)
{
    TRY_ALLOC((link->server = strdup(url)) && (link->name = address_without_secrets(url)));
    const char *host = link->name + strlen(NATS_PREFIX);
    const char *slash = strchr(host, '/');
    if (!slash || slash == host || !is_plain_subject(slash + 1))
        return error_new(USP_ERROR_USAGE,
                         "'%s' is not nats://HOST[:PORT]/SUBJECT, with a subject of letters, "
                         "digits, - and _ between dots",
                         link->name);
    link->subject = slash + 1;
    *strrchr(link->server, '/') = '\0';
    return NULL;
}

static struct usp_error *check_readable(const char *path, const char *flag)
{
    if (path && access(path, R_OK))
        return error_system(errno, "cannot read %s %s", flag, path);
    return NULL;
}

struct usp_error *nats_link_open(struct nats_link *link, const char *url,
                                 const struct nats_access *access)
{
    link->access = access;
    TRY(split_address(link, url));
    if (access->key && !access->certificate)
        return error_new(USP_ERROR_USAGE, "--nats-key needs --nats-cert");
    TRY(check_readable(access->credentials, "--nats-creds"));
    TRY(check_readable(access->authority, "--nats-ca"));
    TRY(check_readable(access->certificate, "--nats-cert"));
    TRY(check_readable(access->key, "--nats-key"));
    TRY(nats_library_load());
    struct usp_error *error = nats_link_connect(link);
    return error ? error_wrap(error, "%s", link->name) : NULL;
}

/* Without a handler the library prints. Whatever matters also fails a call. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription,
                         natsStatus status, void *context)
{
    (void)connection, (void)subscription, (void)status, (void)context;
}

static struct usp_error *set_options(const struct nats_link *link, natsOptions *options)
{
    const struct nats_access *access = link->access;
    TRY(nats_check(libnats.natsOptions_SetURL(options, link->server)));
    TRY(nats_check(libnats.natsOptions_SetName(options, "unspool")));
    TRY(nats_check(libnats.natsOptions_SetTimeout(options, NATS_TIMEOUT_MS)));
    TRY(nats_check(libnats.natsOptions_SetWriteDeadline(options, NATS_TIMEOUT_MS)));
    TRY(nats_check(libnats.natsOptions_SetPingInterval(options, PING_INTERVAL_MS)));
    /* The library's own reconnection would resend behind our back and hide the outage. */
    TRY(nats_check(libnats.natsOptions_SetAllowReconnect(options, false)));
    TRY(nats_check(libnats.natsOptions_SetSendAsap(options, true)));
    TRY(nats_check(libnats.natsOptions_SetErrorHandler(options, ignore_error, NULL)));
    if (access->tls || access->authority || access->certificate)
        TRY(nats_check(libnats.natsOptions_SetSecure(options, true)));
    if (access->authority)
        TRY(nats_check(libnats.natsOptions_LoadCATrustedCertificates(options, access->authority)));
    if (access->certificate)
        TRY(nats_check(libnats.natsOptions_LoadCertificatesChain(
            options, access->certificate, access->key ? access->key : access->certificate)));
    if (access->credentials)
        TRY(nats_check(
            libnats.natsOptions_SetUserCredentialsFromFiles(options, access->credentials, NULL)));
    return NULL;
}

/* A recorded command must not inherit the connection. The library tells only its port. */
static void close_socket_on_exec(natsConnection *connection)
{
    AUTO_FREE char *host = NULL;
    int port;
    if (libnats.natsConnection_GetLocalIPAndPort(connection, &host, &port) != NATS_OK)
        return;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct sockaddr_in6 address = {0}; /* IPv4 has its port in the same place */
        socklen_t size = sizeof(address);
        if (fd > STDERR_FILENO && !getsockname(fd, &address, &size) &&
            (address.sin6_family == AF_INET || address.sin6_family == AF_INET6) &&
            ntohs(address.sin6_port) == port)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    closedir(folder);
}

static const char *cure_for(natsStatus status)
{
    switch (status) {
    case NATS_SSL_ERROR:
    case NATS_SECURE_CONNECTION_WANTED:
        return "check --nats-ca, --nats-cert and the host's name";
    case NATS_CONNECTION_AUTH_FAILED:
    case NATS_NOT_PERMITTED:
        return "check --nats-creds, or the user and password";
    default:
        return "check that a NATS server runs there, and what it needs to log in";
    }
}

static struct usp_error *reach_server(struct nats_link *link)
{
    natsOptions *options;
    TRY(nats_check(libnats.natsOptions_Create(&options)));
    struct usp_error *error = set_options(link, options);
    if (!error) {
        natsStatus status = libnats.natsConnection_Connect(&link->connection, options);
        if ((error = nats_check(status)))
            error = error_wrap(error, "cannot connect (%s)", cure_for(status));
    }
    libnats.natsOptions_Destroy(options);
    TRY(error);
    close_socket_on_exec(link->connection);
    return nats_check(libnats.natsConnection_JetStream(&link->jetstream, link->connection, NULL));
}

/* Leaves `stream` empty if there is none. libnats 3.4 has no call for this. */
static struct usp_error *find_stream(struct nats_link *link, const char *subjects)
{
    char request[MAX_SUBJECT_SIZE + 32];
    snprintf(request, sizeof(request), "{\"subject\":\"%s\"}", subjects);
    natsMsg *reply;
    natsStatus status = libnats.natsConnection_RequestString(
        &reply, link->connection, "$JS.API.STREAM.NAMES", request, NATS_TIMEOUT_MS);
    if (status != NATS_OK)
        return error_wrap(nats_check(status), "JetStream does not answer (start nats-server with "
                                              "-js, and allow this user $JS.API.>)");
    const char *text = libnats.natsMsg_GetData(reply);
    const char *names = text ? strstr(text, "\"streams\"") : NULL;
    if (!names || sscanf(names, "\"streams\" : [ \"%255[^\"]", link->stream) != 1)
        link->stream[0] = '\0';
    libnats.natsMsg_Destroy(reply);
    return NULL;
}

static struct usp_error *ensure_stream(struct nats_link *link)
{
    char subjects[MAX_SUBJECT_SIZE + sizeof(".*.*")];
    snprintf(subjects, sizeof(subjects), "%s.*.*", link->subject);
    TRY(find_stream(link, subjects));
    if (link->stream[0])
        return NULL;
    snprintf(link->stream, sizeof(link->stream), "unspool_%s", link->subject);
    make_token(link->stream);
    jsStreamConfig config;
    TRY(nats_check(libnats.jsStreamConfig_Init(&config)));
    config.Name = link->stream;
    config.Subjects = (const char *[]){subjects};
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.MaxAge = STREAM_MAX_AGE;
    AUTO(usp_error) *error =
        nats_check(libnats.js_AddStream(NULL, link->jetstream, &config, NULL, NULL));
    /* Another host may have been quicker. */
    if (error)
        TRY(find_stream(link, subjects));
    if (error && !link->stream[0])
        return error_wrap(TAKE(error), "cannot create a stream for %s", subjects);
    return NULL;
}

struct usp_error *nats_link_connect(struct nats_link *link)
{
    if (link->connection)
        return NULL;
    WITHOUT_SIGNALS;
    struct usp_error *error = reach_server(link);
    if (!error)
        error = ensure_stream(link);
    if (error)
        nats_link_disconnect(link);
    return error;
}

void nats_link_disconnect(struct nats_link *link)
{
    if (!link->connection)
        return;
    WITHOUT_SIGNALS;
    libnats.jsCtx_Destroy(TAKE(link->jetstream));
    libnats.natsConnection_Destroy(TAKE(link->connection));
}

void nats_link_close(struct nats_link *link)
{
    nats_link_disconnect(link);
    free(TAKE(link->server));
    free(TAKE(link->name));
}

size_t nats_link_body_limit(const struct nats_link *link)
{
    int64_t limit = libnats.natsConnection_GetMaxPayload(link->connection) - HEADER_ROOM;
    return MAX(limit, 1);
}

static struct usp_error *send_message(struct nats_link *link, natsMsg *message,
                                      const struct envelope *envelope, uint64_t *sequence)
{
    CLEANUP(buffer_free) struct buffer header = {0};
    envelope_put(&header, envelope);
    TRY(buffer_check(&header));
    TRY(nats_check(libnats.natsMsgHeader_Set(message, ENVELOPE_HEADER, buffer_text(&header))));
    char id[48];
    snprintf(id, sizeof(id), "%" PRIu64 "-%" PRIu64, envelope->publisher, envelope->number);
    jsPubOptions options = {.MaxWait = NATS_TIMEOUT_MS, .MsgId = id};
    jsPubAck *acknowledgement;
    jsErrCode code = 0;
    natsStatus status =
        libnats.js_PublishMsg(&acknowledgement, link->jetstream, message, &options, &code);
    if (status == NATS_MAX_PAYLOAD || code == JSStreamMessageExceedsMaximumErr)
        return error_new(USP_ERROR_LIMIT, "the server's limit on a message is too low; raise it");
    TRY(nats_check(status));
    *sequence = acknowledgement->Sequence;
    libnats.jsPubAck_Destroy(acknowledgement);
    return NULL;
}

struct usp_error *nats_link_publish(struct nats_link *link, const char *host, const char *stream,
                                    const struct envelope *envelope, struct bytes body,
                                    uint64_t *sequence)
{
    char subject[MAX_SUBJECT_SIZE + MAX_HOST_SIZE + 32];
    snprintf(subject, sizeof(subject), "%s.%s.%s", link->subject, host, stream);
    natsMsg *message;
    TRY(nats_check(
        libnats.natsMsg_Create(&message, subject, NULL, (const char *)body.data, (int)body.size)));
    struct usp_error *error = send_message(link, message, envelope, sequence);
    libnats.natsMsg_Destroy(message);
    return error;
}

#endif
