#include "command/scan/transaction_finder.h"

#include "base/hash.h"
#include "command/scan/statement_class.h"
#include "command/scan/suite/transaction_map.h"
#include "sql/normalize.h"

/* A longer block is a fixture, or the transaction around many tests. */
constexpr guint MAX_BLOCK_STATEMENTS = 1000;

struct TransactionFinder {
    TransactionListener listener;
    GMutex mutex;
    GHashTable *occurrence_counts; /* the hash of a block's first statement and depth -> count */
};

/* A transaction or a savepoint. */
typedef struct {
    char *savepoint; /* nullptr for a transaction */
    char *key;       /* nullptr before its first statement */
    GPtrArray *statements;
    GPtrArray *released_blocks; /* Block: the operations if this block is rolled back */
} Block;

static void free_block(gpointer data)
{
    Block *block = data;

    g_free(block->savepoint);
    g_free(block->key);
    g_ptr_array_unref(block->statements);
    g_ptr_array_unref(block->released_blocks);
    g_free(block);
}

TransactionFinder *transaction_finder_new(TransactionListener listener)
{
    TransactionFinder *finder = g_new0(TransactionFinder, 1);

    finder->listener = listener;
    finder->occurrence_counts = g_hash_table_new(nullptr, nullptr);
    g_mutex_init(&finder->mutex);
    return finder;
}

void transaction_finder_free(TransactionFinder *finder)
{
    g_hash_table_unref(finder->occurrence_counts);
    g_mutex_clear(&finder->mutex);
    g_free(finder);
}

static void open_block(GPtrArray *blocks, const char *savepoint, const char *begin_sql)
{
    Block block = {g_strdup(savepoint), nullptr, g_ptr_array_new_with_free_func(g_free),
                   g_ptr_array_new_with_free_func(free_block)};

    if (begin_sql)
        g_ptr_array_add(block.statements, g_strdup(begin_sql));
    g_ptr_array_add(blocks, g_memdup2(&block, sizeof block));
}

static void append_to_blocks(const GPtrArray *blocks, const char *sql)
{
    for (guint i = 0; i < blocks->len; i++) {
        const Block *block = blocks->pdata[i];

        if (block->statements->len <= MAX_BLOCK_STATEMENTS)
            g_ptr_array_add(block->statements, g_strdup(sql));
    }
}

static void report_operation(const TransactionFinder *finder, const Block *block)
{
    if (block->key && block->statements->len <= MAX_BLOCK_STATEMENTS)
        finder->listener.add_operation(finder->listener.context, block->key, block->statements);
}

static void roll_back_blocks(const TransactionFinder *finder, GPtrArray *blocks, guint first_index)
{
    for (guint i = first_index; i < blocks->len; i++) {
        const GPtrArray *released_blocks = ((const Block *)blocks->pdata[i])->released_blocks;

        for (guint j = 0; j < released_blocks->len; j++)
            report_operation(finder, released_blocks->pdata[j]);
    }
    g_ptr_array_set_size(blocks, (int)first_index);
}

static void end_savepoint(const TransactionFinder *finder, GPtrArray *blocks, TransactionCommand command,
                          const char *name, const char *sql)
{
    guint index = blocks->len - 1;

    while (index > 0 && strcmp(((const Block *)blocks->pdata[index])->savepoint, name) != 0)
        index--;
    if (index == 0)
        return;
    if (command == TRANSACTION_COMMAND_ROLLBACK_TO) {
        roll_back_blocks(finder, blocks, index);
        append_to_blocks(blocks, sql);
        open_block(blocks, name, "BEGIN");
        return;
    }

    Block *block = g_ptr_array_steal_index(blocks, index);

    g_ptr_array_set_size(blocks, (int)index);
    append_to_blocks(blocks, sql);
    g_ptr_array_add(block->statements, g_strdup("COMMIT"));
    g_ptr_array_add(((Block *)blocks->pdata[index - 1])->released_blocks, block);
}

static char *create_key(TransactionFinder *finder, const GArray *tokens, guint depth)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&finder->mutex);
    g_autofree char *normalized_sql = sql_normalize_tokens(tokens);
    guint64 hash = hash_text(depth, normalized_sql);
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(finder->occurrence_counts, HASH_KEY(hash))) + 1;

    g_hash_table_insert(finder->occurrence_counts, HASH_KEY(hash), GUINT_TO_POINTER(count));
    return g_strdup_printf("%" G_GINT64_MODIFIER "x#%u", hash, count);
}

static void add_to_blocks(TransactionFinder *finder, SuiteConnection *connection, const char *sql)
{
    GPtrArray *blocks = connection->observer_data;
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    bool is_autocommit = blocks->len == 0;

    if (is_autocommit)
        open_block(blocks, nullptr, nullptr);
    for (guint i = 0; i < blocks->len; i++) {
        Block *block = blocks->pdata[i];

        if (block->key || statement_classify(tokens) == STATEMENT_CONTROL)
            continue;
        block->key = create_key(finder, tokens, is_autocommit ? 0 : i + 1);
        if (finder->listener.begin_block)
            finder->listener.begin_block(finder->listener.context, connection, block->key, sql);
    }
    append_to_blocks(blocks, sql);
    if (is_autocommit) {
        report_operation(finder, blocks->pdata[0]);
        g_ptr_array_set_size(blocks, 0);
    }
}

void transaction_finder_add_statement(TransactionFinder *finder, SuiteConnection *connection, const char *sql)
{
    g_autofree char *name = nullptr;
    TransactionCommand command = transaction_command_classify(sql, &name);

    if (!connection->observer_data)
        connection->observer_data = g_ptr_array_new_with_free_func(free_block);

    GPtrArray *blocks = connection->observer_data;

    if (command == TRANSACTION_COMMAND_NONE) {
        add_to_blocks(finder, connection, sql);
    } else if (blocks->len == 0) {
        if (command == TRANSACTION_COMMAND_BEGIN)
            open_block(blocks, nullptr, sql);
    } else if (command == TRANSACTION_COMMAND_COMMIT) {
        append_to_blocks(blocks, sql);
        report_operation(finder, blocks->pdata[0]);
        g_ptr_array_set_size(blocks, 0);
    } else if (command == TRANSACTION_COMMAND_ROLLBACK) {
        roll_back_blocks(finder, blocks, 0);
    } else if (command == TRANSACTION_COMMAND_SAVEPOINT) {
        append_to_blocks(blocks, sql);
        open_block(blocks, name, "BEGIN");
    } else if (command != TRANSACTION_COMMAND_BEGIN) {
        end_savepoint(finder, blocks, command, name, sql);
    }
}

void transaction_finder_close_connection(TransactionFinder *finder, SuiteConnection *connection)
{
    g_autoptr(GPtrArray) blocks = g_steal_pointer(&connection->observer_data);

    if (blocks)
        roll_back_blocks(finder, blocks, 0);
}
