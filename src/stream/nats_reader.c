#ifdef HAVE_NATS
#include "stream/nats_reader.h"

#include "base/clock.h"

#define HEARTBEAT_INTERVAL (5 * NS_PER_SECOND)

struct usp_error *nats_stream_state(const struct nats_link *link, struct stream_state *state)
{
    WITHOUT_SIGNALS;
    jsStreamInfo *info;
    TRY(nats_check(libnats.js_GetStreamInfo(&info, link->jetstream, link->stream, NULL, NULL)));
    *state =
        (struct stream_state){info->State.Msgs ? info->State.FirstTime : 0, info->State.LastSeq};
    libnats.jsStreamInfo_Destroy(info);
    return NULL;
}

/* The server's count of pending messages can stay too high, so the stream's end is asked for too.
 */
static struct usp_error *ask_if_caught_up(struct nats_reader *reader)
{
    struct stream_state stream;
    jsConsumerInfo *info;
    TRY(nats_stream_state(reader->link, &stream));
    TRY(nats_check(
        libnats.natsSubscription_GetConsumerInfo(&info, reader->subscription, NULL, NULL)));
    reader->is_caught_up = info->Delivered.Consumer == reader->delivered &&
                           (!info->NumPending || info->Delivered.Stream >= stream.last_sequence);
    libnats.jsConsumerInfo_Destroy(info);
    return NULL;
}

struct usp_error *nats_reader_open(struct nats_reader *reader, const struct nats_link *link,
                                   const char *host, struct stream_position from)
{
    WITHOUT_SIGNALS;
    *reader = (struct nats_reader){.link = link};
    CLEANUP(buffer_free) struct buffer subjects = {0};
    buffer_printf(&subjects, "%s.%s.*", link->subject, host);
    TRY(buffer_check(&subjects));
    jsSubOptions options;
    TRY(nats_check(libnats.jsSubOptions_Init(&options)));
    options.Stream = link->stream;
    options.Config.AckPolicy = js_AckNone;
    options.Config.FlowControl = true;
    options.Config.Heartbeat = HEARTBEAT_INTERVAL;
    options.Config.DeliverPolicy =
        from.sequence ? js_DeliverByStartSequence : js_DeliverByStartTime;
    options.Config.OptStartSeq = from.sequence;
    options.Config.OptStartTime = from.sequence ? 0 : (int64_t)from.time;
    TRY(nats_check(libnats.js_SubscribeSync(&reader->subscription, link->jetstream,
                                            buffer_text(&subjects), NULL, &options, NULL)));
    return ask_if_caught_up(reader);
}

static void describe_message(const struct nats_reader *reader, struct nats_message *message)
{
    const char *subject = libnats.natsMsg_GetSubject(reader->current);
    const char *host = subject + strnlen(subject, strlen(reader->link->subject) + 1);
    snprintf(message->host.text, sizeof(message->host.text), "%.*s", (int)strcspn(host, "."), host);
    if (libnats.natsMsgHeader_Get(reader->current, ENVELOPE_HEADER, &message->envelope) != NATS_OK)
        message->envelope = "";
    message->body = (struct bytes){(const uint8_t *)libnats.natsMsg_GetData(reader->current),
                                   libnats.natsMsg_GetDataLength(reader->current)};
}

struct usp_error *nats_reader_next(struct nats_reader *reader, int64_t timeout_ms,
                                   struct nats_message *message)
{
    WITHOUT_SIGNALS;
    *message = (struct nats_message){0};
    libnats.natsMsg_Destroy(TAKE(reader->current));
    natsStatus status =
        libnats.natsSubscription_NextMsg(&reader->current, reader->subscription, timeout_ms);
    if (status == NATS_TIMEOUT)
        return reader->is_caught_up ? NULL : ask_if_caught_up(reader);
    TRY(nats_check(status));
    jsMsgMetaData *metadata;
    TRY(nats_check(libnats.natsMsg_GetMetaData(&metadata, reader->current)));
    bool is_next = metadata->Sequence.Consumer == ++reader->delivered;
    reader->is_caught_up = !metadata->NumPending;
    message->sequence = metadata->Sequence.Stream;
    message->time = metadata->Timestamp;
    libnats.jsMsgMetaData_Destroy(metadata);
    describe_message(reader, message);
    return is_next ? NULL : error_new(USP_ERROR_SYSTEM, "a message was dropped on its way");
}

void nats_reader_close(struct nats_reader *reader)
{
    if (!reader->subscription)
        return;
    WITHOUT_SIGNALS;
    libnats.natsMsg_Destroy(TAKE(reader->current));
    libnats.natsSubscription_Destroy(TAKE(reader->subscription));
}

#endif
