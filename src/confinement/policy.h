/* Decides which socket calls of confined processes proceed. README.md gives the rules and their reasons. */
#pragma once

#include "confinement/allow_list.h"
#include "confinement/socket_call.h"

typedef struct Policy Policy;

typedef struct {
    int error_number; /* with which the call fails; 0 if it proceeds */
    bool is_denial;   /* the failure must be reported; otherwise it is an ordinary one, as at a closed port */
    bool has_listener; /* a process that is not confined listens on `destination`, on this machine */
    char *destination; /* of a denial, as --allow-connect takes it; nullptr if it is unknown */
    char *cause;       /* why the destination is unknown or could not be checked, or nullptr */
} Decision;

void decision_clear(Decision *decision);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decision, decision_clear)

/* Borrows `allow_list`. A policy is not thread-safe. */
[[nodiscard]] Policy *policy_new(AllowList *allow_list);
void policy_free(Policy *policy);

/* From now on every destination other than a confined process's socket is a denial, even a closed port or a
 * name server. */
void policy_set_strict_mode(Policy *policy, bool is_strict);

/* Also records the sockets that `call` binds, as permitted destinations. The caller must clear the result. */
[[nodiscard]] Decision policy_decide(Policy *policy, const SocketCall *call);
