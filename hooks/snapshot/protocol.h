/* What the snapshot library and src/engine/proxy/warm_start.c exchange. See README.md. */
#pragma once

#define SNAPSHOT_LIBRARY_NAME "libpgtangle-snapshot.so"

/* The program's end of a SOCK_SEQPACKET pair. Every message from it is one pid_t: first that of the template,
 * and then that of each copy. Every message to it has one byte, and the stdout and stderr of a new copy. */
constexpr int SNAPSHOT_SOCKET = 199;
constexpr int SNAPSHOT_STREAM_COUNT = 2;
