/* The entry points of the server module: its initialization, and the SQL function that runs its commands. */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "image.h"
#include "observer.h"
#include "protocol.h"

PG_MODULE_MAGIC;

/* A handler reads `argument` and appends to `result`, which starts empty. It reports failure with ereport().
 */
typedef struct {
    const char *name;
    void (*handler)(StringInfo argument, StringInfo result);
} Command;

static const Command commands[] = {
    {MODULE_COMMAND_SAVE_IMAGE, image_save},
    {MODULE_COMMAND_RESTORE_IMAGE, image_restore},
    {MODULE_COMMAND_TEST_INTERCEPTION, observer_test_interception},
    {MODULE_COMMAND_MATCH_PREDICATE, predicate_match},
    {nullptr, nullptr},
};

#if PG_VERSION_NUM < 160000
PGDLLEXPORT void _PG_init(void);
#endif

void _PG_init(void)
{
    if (!process_shared_preload_libraries_in_progress)
        ereport(ERROR, errmsg("the pgtangle module must be loaded through shared_preload_libraries"));
    image_init();
    observer_init();
}

static const Command *find_command(const char *name)
{
    for (const Command *command = commands; command->name; command++) {
        if (strcmp(command->name, name) == 0)
            return command;
    }
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("the pgtangle module has no command \"%s\"", name));
}

PG_FUNCTION_INFO_V1(pgtangle_call);

/* The SQL function is declared STRICT, so neither argument is NULL. */
Datum pgtangle_call(PG_FUNCTION_ARGS)
{
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser may call pgtangle_call"));

    const Command *command = find_command(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    const bytea *argument_bytes = PG_GETARG_BYTEA_PP(1);
    StringInfo argument = makeStringInfo();
    StringInfo result = makeStringInfo();

    appendBinaryStringInfo(argument, VARDATA_ANY(argument_bytes), VARSIZE_ANY_EXHDR(argument_bytes));
    command->handler(argument, result);

    bytea *result_bytes = palloc(VARHDRSZ + result->len);
    SET_VARSIZE(result_bytes, VARHDRSZ + result->len);
    memcpy(VARDATA(result_bytes), result->data, result->len);
    PG_RETURN_BYTEA_P(result_bytes);
}
