#include "engine/proxy/program_patch.h"

#include "base/hash.h"
#include "engine/proxy/client_responses.h"

/* A service's connection has no actor while it prepares a statement. */
static bool is_same_statement(const ClientConnection *client, const char *sql, const Step *step)
{
    g_autoptr(PreparedStatement) prepared = prepared_new(sql);
    Request request = {.kind = STEP_STATEMENT, .identity = hash_mix(prepared->identity, false)};

    return (client->actor == NO_ACTOR || client->actor == step->actor) &&
           driver_get_statement_id(step->actor, &request) == step->statement_id;
}

char *program_patch_rewrite(const ClientConnection *client, const char *sql)
{
    const Sandbox *sandbox = client->pool->sandbox;
    const GArray *patch = sandbox->program_patch;
    char *text = driver_apply_isolation(sandbox, sql);

    for (guint i = 0; patch && i < patch->len; i++) {
        const PatchEntry *entry = &g_array_index(patch, PatchEntry, i);
        char *new_text = entry->rewrite && is_same_statement(client, sql, entry->step)
                             ? entry->rewrite(text, entry->target, entry->argument)
                             : nullptr;

        if (new_text) {
            g_free(text);
            text = new_text;
        }
    }
    return text;
}

void program_patch_begin_step(ClientConnection *client, const Step *step)
{
    const GArray *patch = client->pool->sandbox->program_patch;

    for (guint i = 0; patch && i < patch->len; i++) {
        const PatchEntry *entry = &g_array_index(patch, PatchEntry, i);
        bool is_retry =
            step->statement_id == entry->step->statement_id && g_str_equal(step->sql, entry->step->sql);

        if (entry->preceding_sql && (step->id == entry->step->id || is_retry))
            client_send_internal(client, entry->preceding_sql);
        /* The proxy commits its own block where the statement's implicit transaction would end. */
        client->is_in_proxy_block |= entry->commits && step->id == entry->step->id;
    }
}
