/* The interface between pgtangle and its server module. Both sides run on one machine, so integers are in
 * native byte order. They are not aligned. Strings end in a NUL byte. */
#pragma once

#include <stdint.h>

/* The module's only SQL function: (command text, argument bytea) RETURNS bytea. */
#define MODULE_FUNCTION "pg_catalog.pgtangle_call"
#define MODULE_FUNCTION_SYMBOL "pgtangle_call"

/* No argument and no result. */
#define MODULE_COMMAND_SAVE_IMAGE "save_image"

/* No argument and no result. Raises an error if the observer fails to log a kind of operation. */
#define MODULE_COMMAND_TEST_INTERCEPTION "test_interception"

/* See MatchRequest in observer_protocol.h. */
#define MODULE_COMMAND_MATCH_PREDICATE "match_predicate"

/* No argument. The result is a sequence of records, each of which starts with a RestoreRecordKind. */
#define MODULE_COMMAND_RESTORE_IMAGE "restore_image"

typedef enum : uint8_t {
    /* No fields. Present if the run changed a system catalog. */
    RESTORE_RECORD_CATALOG_CHANGED,
    /* uint32 OID, string name, uint32 column count; then for each column uint32 type OID, string name.
     * It describes the rows that follow. A table can occur twice, with different columns. */
    RESTORE_RECORD_TABLE,
    /* For each column a uint8 that is 0 for NULL, and otherwise 1 and followed by the value as a string. */
    RESTORE_RECORD_ADDED_ROW,
    RESTORE_RECORD_REMOVED_ROW,
} RestoreRecordKind;

/* The result of a restore lists these like tables, with the OID 0. See definitions.h and sequence_uses.h. */
#define DEFINITIONS_TABLE_NAME "(definitions)"
#define SEQUENCES_TABLE_NAME "(sequences)"
