#include "engine/script/script_symmetry.h"

#include "base/resource.h"
#include "engine/script/script_actor.h"
#include "scenario/script_labels.h"

/* The actors that have the same script. A label is a variable in which they differ, and which they only
 * insert. */
typedef struct {
    Sandbox *sandbox;
    int representative;
    GPtrArray *actors;              /* ScenarioActor */
    GArray *actor_label_statements; /* those of the earlier representatives, and then this one's */
    GHashTable *label_values;
    GError **error;
} Group;

static bool has_same_script(const ScenarioActor *first, const ScenarioActor *second)
{
    return first->script && script_equals(first->script, second->script) &&
           script_equals(first->session_setup, second->session_setup) &&
           g_hash_table_size(first->variables) == g_hash_table_size(second->variables);
}

static bool has_same_value(const ScenarioActor *first, const ScenarioActor *second, const char *name)
{
    return g_strcmp0(g_hash_table_lookup(first->variables, name),
                     g_hash_table_lookup(second->variables, name)) == 0;
}

static bool has_same_variables(const ScenarioActor *first, const ScenarioActor *second)
{
    g_autoptr(GList) names = g_hash_table_get_keys(first->variables);

    for (const GList *link = names; link; link = link->next) {
        if (!has_same_value(first, second, link->data))
            return false;
    }
    return true;
}

/* The value of a plain :name is expanded again. */
static gboolean may_refer_to(gpointer, gpointer value, gpointer name)
{
    return strchr(value, ':') && strstr(value, name);
}

static bool add_label_column(Group *group, ActorLabelStatement label)
{
    for (guint i = 0; i < group->actor_label_statements->len; i++) {
        ActorLabelStatement *other = &g_array_index(group->actor_label_statements, ActorLabelStatement, i);

        if (other->representative == label.representative && other->identity == label.identity) {
            other->columns |= label.columns;
            return true;
        }
        if (other->representative != label.representative && other->relation == label.relation)
            return false;
    }
    g_array_append_val(group->actor_label_statements, label);
    return true;
}

static bool add_actor_label_use(Group *group, const ActorLabelUse *use, size_t max_length, bool are_integers)
{
    PGconn *connection = group->sandbox->control->connection;
    g_autofree char *position = g_strdup_printf("%d", use->position);
    g_autofree char *length = g_strdup_printf("%zu", max_length);
    const char *values[] = {use->table,          use->column, position,
                            use->returned_names, length,      are_integers ? "t" : "f"};
    g_autoptr(PGresult) result =
        query_wait_for_result(connection,
                              PQsendQueryParams(connection, resource_get_text("sql/label_column.sql"),
                                                G_N_ELEMENTS(values), nullptr, values, nullptr, nullptr, 0),
                              query_get_default_timeout(), group->error);

    /* An invalid name fails in the actor's own statement too, which reports it. */
    return result && PQntuples(result) == 1 && (use->is_quoted || are_integers) &&
           add_label_column(group,
                            (ActorLabelStatement){group->representative,
                                                  script_actor_get_identity(false, use->statement_index),
                                                  query_get_int(result, 0, 0),
                                                  observer_get_column_bit((int)query_get_int(result, 0, 1))});
}

/* Returns true if each actor has a value of its own for the variable, and only inserts it. */
static bool add_label(Group *group, const char *name)
{
    const ScenarioActor *first = group->actors->pdata[0];
    g_autoptr(GArray) uses =
        first->session_setup ? nullptr : script_find_actor_label_uses(first->script, name);
    bool is_label = uses && !g_hash_table_find(first->variables, may_refer_to, (gpointer)name) &&
                    !g_hash_table_find(group->sandbox->variables, may_refer_to, (gpointer)name);
    bool are_integers = true;
    size_t max_length = 0;

    for (guint i = 0; is_label && i < group->actors->len; i++) {
        char *value = g_hash_table_lookup(((const ScenarioActor *)group->actors->pdata[i])->variables, name);

        if (!value || !g_regex_match_simple("^[A-Za-z0-9_.@-]{1,64}$", value, G_REGEX_DOLLAR_ENDONLY, 0) ||
            !g_hash_table_add(group->label_values, value))
            return false;
        are_integers &= g_regex_match_simple("^(0|[1-9][0-9]{0,3})$", value, 0, 0);
        max_length = MAX(max_length, strlen(value));
    }
    for (guint i = 0; is_label && i < uses->len; i++)
        is_label =
            add_actor_label_use(group, &g_array_index(uses, ActorLabelUse, i), max_length, are_integers);
    return is_label;
}

/* Returns true if the group's actors differ only in labels. */
static bool add_labels(Group *group)
{
    const ScenarioActor *first = group->actors->pdata[0];
    g_autoptr(GList) names = g_hash_table_get_keys(first->variables);
    guint previous_count = group->actor_label_statements->len;

    for (const GList *link = names; link; link = link->next) {
        guint equal_count = 1;

        while (equal_count < group->actors->len &&
               has_same_value(first, group->actors->pdata[equal_count], link->data))
            equal_count++;
        if (equal_count < group->actors->len && !add_label(group, link->data)) {
            g_array_set_size(group->actor_label_statements, previous_count);
            return false;
        }
    }
    return true;
}

bool script_find_symmetry(Sandbox *sandbox, Symmetry *symmetry, GError **error)
{
    const GPtrArray *actors = sandbox->options.scenario->actors;
    g_autoptr(GArray) actor_label_statements = g_array_new(FALSE, FALSE, sizeof(ActorLabelStatement));
    g_autoptr(GHashTable) label_values = g_hash_table_new(g_str_hash, g_str_equal);

    *symmetry = NO_SYMMETRY;
    for (guint representative = 0; representative < actors->len && !*error; representative++) {
        g_autoptr(GPtrArray) members = g_ptr_array_new();
        Group group = {sandbox, (int)representative, members, actor_label_statements, label_values, error};

        for (guint actor = representative; actor < actors->len; actor++) {
            if (symmetry->representatives[representative] == representative &&
                symmetry->representatives[actor] == actor &&
                has_same_script(actors->pdata[representative], actors->pdata[actor]))
                g_ptr_array_add(members, actors->pdata[actor]);
        }

        bool has_labels = members->len > 1 && add_labels(&group);

        for (guint actor = representative; actor < actors->len; actor++) {
            if (g_ptr_array_find(members, actors->pdata[actor], nullptr) &&
                (has_labels || has_same_variables(actors->pdata[representative], actors->pdata[actor])))
                symmetry->representatives[actor] = representative;
        }
    }
    symmetry->actor_label_statements =
        actor_label_statements->len > 0 ? g_steal_pointer(&actor_label_statements) : nullptr;
    return !*error;
}
