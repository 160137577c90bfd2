#include "command/scan/operation.h"

void footprint_free(Footprint *footprint)
{
    g_hash_table_unref(footprint->accessed_tables);
    g_hash_table_unref(footprint->modified_tables);
    g_free(footprint);
}

ScanOperation *scan_operation_copy(const ScanOperation *original)
{
    ScanOperation *copy = g_new(ScanOperation, 1);

    *copy = (ScanOperation){g_strdup(original->key),
                            g_strdup(original->name),
                            original->function,
                            original->test,
                            original->function_id,
                            original->fingerprint,
                            g_array_ref(original->write_targets),
                            original->has_error,
                            original->is_early_exit,
                            original,
                            .footprint = g_memdup2(original->footprint, sizeof(Footprint))};
    g_hash_table_ref(copy->footprint->accessed_tables);
    g_hash_table_ref(copy->footprint->modified_tables);
    return copy;
}

void scan_operation_free(ScanOperation *operation)
{
    g_free(operation->key);
    g_free(operation->name);
    g_array_unref(operation->write_targets);
    g_clear_pointer(&operation->state, database_state_free);
    g_clear_pointer(&operation->callable, callable_unref);
    g_clear_pointer(&operation->statements, g_ptr_array_unref);
    transaction_map_clear(&operation->transaction_map);
    g_clear_pointer(&operation->footprint, footprint_free);
    g_free(operation->failure_reason);
    g_free(operation);
}

bool scan_operation_is_callable(const ScanOperation *operation)
{
    return operation->callable && callable_is_alive(operation->callable);
}

char *scan_operation_describe(const ScanOperation *operation)
{
    if (!operation->function.file)
        return g_strdup_printf("the transaction with \"%s\"", operation->name);
    return g_strdup_printf("%s (%s:%d)", operation->name, operation->function.file, operation->function.line);
}
