/* libnats, loaded at its first use so that other runs do not pay for starting OpenSSL. */
#pragma once

#include <nats/nats.h>
#include <signal.h>

#include "base/error.h"

#define NATS_FUNCTIONS(X)                                                                          \
    X(nats_Open)                                                                                   \
    X(nats_GetLastError)                                                                           \
    X(natsStatus_GetText)                                                                          \
    X(natsOptions_Create)                                                                          \
    X(natsOptions_Destroy)                                                                         \
    X(natsOptions_SetURL)                                                                          \
    X(natsOptions_SetName)                                                                         \
    X(natsOptions_SetTimeout)                                                                      \
    X(natsOptions_SetPingInterval)                                                                 \
    X(natsOptions_SetWriteDeadline)                                                                \
    X(natsOptions_SetAllowReconnect)                                                               \
    X(natsOptions_SetSendAsap)                                                                     \
    X(natsOptions_SetErrorHandler)                                                                 \
    X(natsOptions_SetSecure)                                                                       \
    X(natsOptions_LoadCATrustedCertificates)                                                       \
    X(natsOptions_LoadCertificatesChain)                                                           \
    X(natsOptions_SetUserCredentialsFromFiles)                                                     \
    X(natsConnection_Connect)                                                                      \
    X(natsConnection_Destroy)                                                                      \
    X(natsConnection_GetLocalIPAndPort)                                                            \
    X(natsConnection_GetMaxPayload)                                                                \
    X(natsConnection_JetStream)                                                                    \
    X(natsConnection_RequestString)                                                                \
    X(natsMsg_Create)                                                                              \
    X(natsMsg_Destroy)                                                                             \
    X(natsMsg_GetData)                                                                             \
    X(natsMsg_GetDataLength)                                                                       \
    X(natsMsg_GetMetaData)                                                                         \
    X(natsMsg_GetSubject)                                                                          \
    X(natsMsgHeader_Get)                                                                           \
    X(natsMsgHeader_Set)                                                                           \
    X(natsSubscription_Destroy)                                                                    \
    X(natsSubscription_GetConsumerInfo)                                                            \
    X(natsSubscription_NextMsg)                                                                    \
    X(js_AddStream)                                                                                \
    X(js_GetStreamInfo)                                                                            \
    X(js_PublishMsg)                                                                               \
    X(js_SubscribeSync)                                                                            \
    X(jsConsumerInfo_Destroy)                                                                      \
    X(jsCtx_Destroy)                                                                               \
    X(jsMsgMetaData_Destroy)                                                                       \
    X(jsPubAck_Destroy)                                                                            \
    X(jsStreamConfig_Init)                                                                         \
    X(jsStreamInfo_Destroy)                                                                        \
    X(jsSubOptions_Init)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declared name cannot be parenthesised
#define DECLARE_NATS_FUNCTION(name) typeof(name) *name;
/* Usable once nats_library_load has succeeded. */
extern struct nats_library {
    NATS_FUNCTIONS(DECLARE_NATS_FUNCTION)
} libnats;

MUST_USE struct usp_error *nats_library_load(void);
/* NULL for NATS_OK; else this thread's last failure in the library's words. */
MUST_USE struct usp_error *nats_check(natsStatus status);

sigset_t block_signals(void);
void unblock_signals(const sigset_t *before);

/*
 * Until the end of the scope. The threads that libnats starts must not take the program's signals,
 * and its writes to a closed connection must not raise SIGPIPE.
 */
#define WITHOUT_SIGNALS                                                                            \
    CLEANUP(unblock_signals) __attribute__((unused)) sigset_t signals_before_ = block_signals()
