/* Finds processes through /proc. */
#pragma once

#include <sys/types.h>

/* Returns the parent of `pid`, or 0 if it has none or does not exist. */
pid_t process_tree_get_parent(pid_t pid);

/* Sends SIGKILL to the direct children of this process, whose pids cannot have been reused. */
void process_tree_kill_children(void);

/* Sends SIGKILL to each process whose environment contains `assignment` (NAME=value). Returns true if there
 * was one; it may have forked meanwhile, so the caller should repeat the call. */
bool process_tree_kill_tagged(const char *assignment);
