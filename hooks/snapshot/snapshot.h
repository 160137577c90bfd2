/* The parts of the snapshot library. The *template* is a fork that preserves the snapshot, and a *copy* is a
 * fork of the template that runs as an actor. While threads are suspended, none of them may allocate or take
 * a lock.
 */
#pragma once

#include <dlfcn.h>

#include "protocol.h"

/* Marks a function that replaces the C library's. */
#define EXPORTED [[gnu::visibility("default")]]

/* The definition of `function` that this library's own hides. */
#define NEXT_DEFINITION(function)                                                                            \
    ({                                                                                                       \
        static typeof(function) *_Atomic next;                                                               \
        next ? next : (next = (typeof(function) *)dlsym(RTLD_NEXT, #function));                              \
    })

/* proc_files.c */

/* Reads a file into a static buffer, which the next call overwrites. Returns nullptr if the file cannot be
 * read or is too long. */
char *proc_read_file(const char *path);

/* Lists the numbers in a directory such as /proc/self/task. Returns their count, or -1 if there are too many.
 */
int proc_list_numbers(const char *path, int *numbers, int capacity);

/* threads.c */

/* Suspends all other threads, and saves their contexts. Call threads_resume() afterwards, also if this fails.
 */
[[nodiscard]] bool threads_suspend(void);
void threads_resume(void);

/* In a copy of the process, creates each saved thread again. They stay suspended until threads_resume(). */
[[nodiscard]] bool threads_recreate(void);

/* descriptors.c */

/* Saves what each descriptor refers to. Fails if a copy could not have its own equivalent of one.
 * `proxy_socket` is a TCP socket that is not connected yet. */
[[nodiscard]] bool descriptors_save(int proxy_socket);

/* In the template process, releases all descriptors but regular files, so that their peers see end of file.
 */
void descriptors_release(void);

/* In a copy, gives each descriptor a new object in the saved state. */
[[nodiscard]] bool descriptors_recreate(const int streams[SNAPSHOT_STREAM_COUNT]);

/* clock.c */

/* Saves the monotonic time and the process's timer. Fails if a copy could not have the timers. */
[[nodiscard]] bool clock_save(void);

/* In a copy, makes the monotonic clock continue from the saved time. */
[[nodiscard]] bool clock_restore(void);
