#include "command/scan/suite/transaction_map.h"

#include <string.h>

#include "sql/control.h"
#include "sql/lexer.h"

void transaction_map_init(TransactionMap *map, bool is_wrapped, Autocommit autocommit)
{
    *map = (TransactionMap){is_wrapped, autocommit, .savepoints = g_ptr_array_new_with_free_func(g_free)};
}

void transaction_map_clear(TransactionMap *map)
{
    g_clear_pointer(&map->savepoints, g_ptr_array_unref);
}

TransactionCommand transaction_command_classify(const char *sql, char **savepoint)
{
    SqlToken first = sql_scan_token(sql, sql + strlen(sql));

    if (!sql_token_in(&first, "begin start commit end rollback abort savepoint release"))
        return TRANSACTION_COMMAND_NONE;

    g_autoptr(GArray) tokens = sql_tokenize(sql);
    ControlKind kind = control_read(tokens).kind;

    if (kind == CONTROL_BEGIN || kind == CONTROL_COMMIT || kind == CONTROL_ROLLBACK)
        return kind == CONTROL_BEGIN    ? TRANSACTION_COMMAND_BEGIN
               : kind == CONTROL_COMMIT ? TRANSACTION_COMMAND_COMMIT
                                        : TRANSACTION_COMMAND_ROLLBACK;
    if (kind != CONTROL_ROLLBACK_TO && !sql_token_in(&first, "savepoint release"))
        return TRANSACTION_COMMAND_NONE;
    *savepoint = sql_token_get_value(sql_token_get(tokens, (int)tokens->len - 1));
    return kind == CONTROL_ROLLBACK_TO         ? TRANSACTION_COMMAND_ROLLBACK_TO
           : sql_token_is(&first, "savepoint") ? TRANSACTION_COMMAND_SAVEPOINT
                                               : TRANSACTION_COMMAND_RELEASE;
}

static const char *end_savepoint(TransactionMap *map, TransactionCommand command, const char *name)
{
    for (guint i = map->savepoints->len; i-- > 0;) {
        if (strcmp(map->savepoints->pdata[i], name) == 0) {
            g_ptr_array_set_size(map->savepoints, (int)i + (command == TRANSACTION_COMMAND_ROLLBACK_TO));
            return nullptr;
        }
    }
    /* After a ROLLBACK TO, the RELEASE becomes a COMMIT outside a transaction, which has no effect. */
    g_ptr_array_set_size(map->savepoints, 0);
    map->is_in_transaction = false;
    return command == TRANSACTION_COMMAND_RELEASE ? "COMMIT" : "ROLLBACK";
}

static bool needs_transaction(const TransactionMap *map, const char *sql)
{
    if (map->autocommit != AUTOCOMMIT_UNLESS_LOCKING)
        return map->autocommit == AUTOCOMMIT_NEVER;

    g_autoptr(GArray) tokens = sql_tokenize(sql);

    return sql_tokens_find(tokens, "for update") >= 0 || sql_tokens_find(tokens, "for no key update") >= 0;
}

const char *transaction_map_translate(TransactionMap *map, const char *sql, bool *needs_begin)
{
    g_autofree char *name = nullptr;

    *needs_begin = false;
    if (!map->is_wrapped)
        return nullptr;

    TransactionCommand command = transaction_command_classify(sql, &name);
    bool was_in_transaction = map->is_in_transaction;

    switch (command) {
    case TRANSACTION_COMMAND_NONE:
        *needs_begin = !map->is_in_transaction && needs_transaction(map, sql);
        map->is_in_transaction |= *needs_begin;
        return nullptr;
    case TRANSACTION_COMMAND_BEGIN:
        map->is_in_transaction = true;
        return nullptr;
    case TRANSACTION_COMMAND_COMMIT:
    case TRANSACTION_COMMAND_ROLLBACK:
        map->is_wrapped = false;
        return nullptr;
    case TRANSACTION_COMMAND_SAVEPOINT:
        map->is_in_transaction = true;
        if (was_in_transaction)
            g_ptr_array_add(map->savepoints, g_steal_pointer(&name));
        return was_in_transaction ? nullptr : "BEGIN";
    default:
        return end_savepoint(map, command, name);
    }
}
