/* Serves a recorder's control socket, on a thread of its own. docs/control.md has the protocol. */
#pragma once

#include "record/recorder.h"

struct control_server;

/* Claims the socket. Clients can connect at once, and are answered from control_server_start. */
MUST_USE struct usp_error *control_server_new(const char *path, struct control_server **server);
MUST_USE struct usp_error *control_server_start(struct control_server *server,
                                                struct recorder *recorder);
/* Takes no more requests, so that the recorder may be freed. */
void control_server_stop(struct control_server *server);
/* Removes the socket. A client that asked to stop learns by this that the recording is whole. */
void control_server_free(struct control_server *server);
DEFINE_AUTO(control_server, control_server_free)
