#include "engine/sandbox/predicate_match.h"

#include "engine/sandbox/module_client.h"
#include "engine/sandbox/sandbox.h"
#include "module/protocol.h"

MatchResult sandbox_match_predicate(void *context, GBytes *request)
{
    Sandbox *sandbox = context;
    gsize size = 0;
    const void *argument = g_bytes_get_data(request, &size);
    g_autoptr(GBytes) result = session_is_busy(sandbox->control)
                                   ? nullptr
                                   : module_client_call(sandbox->control, MODULE_COMMAND_MATCH_PREDICATE,
                                                        argument, size, sandbox->options.deadline, nullptr);

    return !result                                              ? MATCH_UNKNOWN
           : *(const guint8 *)g_bytes_get_data(result, nullptr) ? MATCH_HOLDS
                                                                : MATCH_FAILS;
}
