/* pgtangle's side of the memory that it shares with the server module. See module/README.md. */
#pragma once

#include <glib.h>

#include "module/observer_protocol.h"

typedef struct Observer Observer;

/* Maps the memory of the running server with this data directory. */
[[nodiscard]] Observer *observer_open(const char *data_directory, GError **error);
void observer_close(Observer *observer);

ObserverMemory *observer_get_memory(Observer *observer);

/* Returns the slot of a backend that has finished logging in, or nullptr after its exit. */
ObserverSlot *observer_find_slot(Observer *observer, int pid);

/* Returns the first `slot->log_size` bytes of records. */
const guint8 *observer_get_log(const Observer *observer, const ObserverSlot *slot);

/* Lets a suspended backend continue. */
void observer_send_command(ObserverSlot *slot, SlotCommand command);

/* Stops observing a backend, and lets it continue if it is suspended. */
void observer_detach(ObserverSlot *slot);

/* Detaches a backend that is about to exit, and records its pid for observer_wait_for_expected_exits(). */
void observer_expect_exit(Observer *observer, int pid);

[[nodiscard]] bool observer_wait_for_expected_exits(Observer *observer, gint64 deadline, GError **error);

/* Waits until `pid` is the only client backend of its database. */
[[nodiscard]] bool observer_wait_for_other_exits(Observer *observer, int pid, gint64 deadline,
                                                 GError **error);
