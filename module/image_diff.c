/* A row can be converted to text only while the catalogs and the TOAST table match it. So the added rows are
 * written before the restore and the removed rows after it. The client cancels those that are equal. */
#include "image_diff.h"

#include "access/heapam.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_largeobject_d.h"
#include "catalog/pg_largeobject_metadata_d.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "definitions.h"
#include "encoding.h"
#include "protocol.h"
#include "sequence_uses.h"

typedef struct {
    Oid oid;
    char *signature;
} SavedTable;

struct TableCatalog {
    HTAB *tables; /* SavedTable */
    List *all_oids;
    List *user_type_oids; /* of the tables with a column of a user-defined type */
};

/* The tuples of a page of the image that are still visible after the run. */
typedef struct {
    BlockNumber block;
    bool is_retained[MaxHeapTuplesPerPage + 1]; /* indexed by offset number */
} RetainedTuples;

typedef void (*TupleVisitor)(HeapTuple tuple, void *argument);

/* Says where to look for the removed rows of a table of the image. */
typedef struct {
    Oid oid;
    bool is_replaced; /* every row of the image counts as removed */
    List *pages;      /* RetainedTuples; unused if is_replaced */
    TupleVisitor write;
} TableComparison;

/* Writes rows of one table and one kind. */
typedef struct {
    Relation relation;
    RestoreRecordKind kind;
    StringInfo output;

    /* Allocated at the first row. */
    MemoryContext row_context;
    FmgrInfo *output_functions;
    Datum *values;
    bool *is_null;
} RowWriter;

bool is_data_table(Form_pg_class row)
{
    if (row->oid < FirstNormalObjectId)
        return row->oid == LargeObjectRelationId || row->oid == LargeObjectMetadataRelationId;
    return (row->relkind == RELKIND_RELATION || row->relkind == RELKIND_MATVIEW) &&
           row->relpersistence != RELPERSISTENCE_TEMP;
}

static bool is_current_data_table(Oid oid)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(oid));

    if (!tuple)
        return false;

    bool is_data = is_data_table((Form_pg_class)GETSTRUCT(tuple));
    ReleaseSysCache(tuple);
    return is_data;
}

/* A virtual generated column, 'v' from PostgreSQL 18 on, has no stored value. */
static bool is_stored_column(Form_pg_attribute column)
{
    return !column->attisdropped && column->attgenerated != 'v';
}

static char *format_table_name(Relation relation)
{
    return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(RelationGetRelid(relation))));
}

static void append_columns_signature(StringInfo signature, TupleDesc descriptor);

static void append_type_signature(StringInfo signature, Oid type)
{
    appendStringInfo(signature, "%u ", type);
    if (type < FirstNormalObjectId)
        return;

    char kind = get_typtype(type);
    if (kind == TYPTYPE_ENUM) {
        CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

        for (int i = 0; i < labels->n_members; i++) {
            Form_pg_enum label = (Form_pg_enum)GETSTRUCT(&labels->members[i]->tuple);

            appendStringInfo(signature, "%u %s ", label->oid, quote_identifier(NameStr(label->enumlabel)));
        }
        ReleaseSysCacheList(labels);
    } else if (kind == TYPTYPE_COMPOSITE) {
        append_columns_signature(signature, lookup_rowtype_tupdesc_copy(type, -1));
    } else if (kind == TYPTYPE_DOMAIN) {
        append_type_signature(signature, getBaseType(type));
    } else if (kind == TYPTYPE_RANGE) {
        append_type_signature(signature, get_range_subtype(type));
    } else if (kind == TYPTYPE_MULTIRANGE) {
        append_type_signature(signature, get_multirange_range(type));
    } else {
        append_type_signature(signature, get_element_type(type));
    }
}

static void append_columns_signature(StringInfo signature, TupleDesc descriptor)
{
    appendStringInfoChar(signature, '(');
    for (int i = 0; i < descriptor->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, i);

        appendStringInfo(signature, "%s ", quote_identifier(NameStr(column->attname)));
        append_type_signature(signature, column->atttypid);
    }
    appendStringInfoChar(signature, ')');
}

/* While a table's signature stays the same, so do its file and the text of each stored tuple. */
static char *format_table_signature(Relation relation)
{
    StringInfo signature = makeStringInfo();

    appendStringInfo(signature, "%s %u ", format_table_name(relation), relation->rd_locator.relNumber);
    append_columns_signature(signature, RelationGetDescr(relation));
    return signature->data;
}

static bool has_user_type(TupleDesc descriptor)
{
    for (int i = 0; i < descriptor->natts; i++) {
        if (TupleDescAttr(descriptor, i)->atttypid >= FirstNormalObjectId)
            return true;
    }
    return false;
}

static Relation open_heap(Oid oid)
{
    Relation relation = table_open(oid, AccessShareLock);

    if (relation->rd_tableam != GetHeapamTableAmRoutine())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("pgtangle cannot compare table %s, whose access method is not heap",
                       format_table_name(relation)));
    return relation;
}

TableCatalog *diff_save_tables(const List *oids)
{
    TableCatalog *catalog = palloc0(sizeof *catalog);
    HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(SavedTable), .hcxt = CurrentMemoryContext};
    ListCell *cell;

    catalog->tables = hash_create("pgtangle tables", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    catalog->all_oids = list_copy(oids);
    foreach (cell, oids) {
        Relation relation = open_heap(lfirst_oid(cell));
        SavedTable *table = hash_search(catalog->tables, &lfirst_oid(cell), HASH_ENTER, nullptr);

        table->signature = format_table_signature(relation);
        if (has_user_type(RelationGetDescr(relation)))
            catalog->user_type_oids = lappend_oid(catalog->user_type_oids, table->oid);
        table_close(relation, AccessShareLock);
    }
    return catalog;
}

static void append_byte(StringInfo output, uint8 value)
{
    appendStringInfoCharMacro(output, (char)value);
}

static void append_uint32(StringInfo output, uint32 value)
{
    appendBinaryStringInfo(output, (const char *)&value, sizeof value);
}

static void append_string(StringInfo output, const char *text)
{
    text = convert_to_utf8(text);
    appendBinaryStringInfo(output, text, (int)strlen(text) + 1);
}

static void write_table_record(RowWriter *writer)
{
    TupleDesc descriptor = RelationGetDescr(writer->relation);
    uint32 column_count = 0;

    writer->row_context = AllocSetContextCreate(CurrentMemoryContext, "pgtangle row", ALLOCSET_DEFAULT_SIZES);
    writer->output_functions = palloc(descriptor->natts * sizeof(FmgrInfo));
    writer->values = palloc(descriptor->natts * sizeof(Datum));
    writer->is_null = palloc(descriptor->natts * sizeof(bool));
    for (int i = 0; i < descriptor->natts; i++)
        column_count += is_stored_column(TupleDescAttr(descriptor, i));

    append_byte(writer->output, RESTORE_RECORD_TABLE);
    append_uint32(writer->output, RelationGetRelid(writer->relation));
    append_string(writer->output, format_table_name(writer->relation));
    append_uint32(writer->output, column_count);
    for (int i = 0; i < descriptor->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, i);
        Oid output_function;

        if (!is_stored_column(column))
            continue;
        getTypeOutputInfo(column->atttypid, &output_function, &(bool){});
        fmgr_info(output_function, &writer->output_functions[i]);
        append_uint32(writer->output, column->atttypid);
        append_string(writer->output, NameStr(column->attname));
    }
}

/* A TupleVisitor whose argument is a RowWriter. */
static void write_row_record(HeapTuple tuple, void *argument)
{
    RowWriter *writer = argument;
    TupleDesc descriptor = RelationGetDescr(writer->relation);

    if (!writer->row_context)
        write_table_record(writer);

    MemoryContext previous_context = MemoryContextSwitchTo(writer->row_context);
    heap_deform_tuple(tuple, descriptor, writer->values, writer->is_null);
    append_byte(writer->output, writer->kind);
    for (int i = 0; i < descriptor->natts; i++) {
        if (!is_stored_column(TupleDescAttr(descriptor, i)))
            continue;
        append_byte(writer->output, !writer->is_null[i]);
        if (!writer->is_null[i])
            append_string(writer->output,
                          OutputFunctionCall(&writer->output_functions[i], writer->values[i]));
    }
    MemoryContextSwitchTo(previous_context);
    MemoryContextReset(writer->row_context);
}

/* Writes a row of a table that does not exist in the database, and has two columns of text. */
static void write_text_row(StringInfo output, RestoreRecordKind kind, const char *table_name,
                           const char *const names[2], const char *const values[2])
{
    append_byte(output, RESTORE_RECORD_TABLE);
    append_uint32(output, InvalidOid);
    append_string(output, table_name);
    append_uint32(output, 2);
    for (int i = 0; i < 2; i++) {
        append_uint32(output, TEXTOID);
        append_string(output, names[i]);
    }
    append_byte(output, kind);
    for (int i = 0; i < 2; i++) {
        append_byte(output, true);
        append_string(output, values[i]);
    }
}

static void write_definition(StringInfo output, RestoreRecordKind kind, const Definition *definition)
{
    write_text_row(output, kind, DEFINITIONS_TABLE_NAME, (const char *[]){"object", "definition"},
                   (const char *[]){definition->object, definition->text});
}

/* A TupleVisitor whose argument is the RowWriter of a system catalog. */
static void write_definition_record(HeapTuple tuple, void *argument)
{
    const RowWriter *writer = argument;
    bool (*const readers[])(Relation, HeapTuple, Definition *) = {read_definition, read_attributes};
    Definition definition;

    for (size_t i = 0; i < lengthof(readers); i++) {
        if (readers[i](writer->relation, tuple, &definition))
            write_definition(writer->output, writer->kind, &definition);
    }
}

static void write_sequence_states(StringInfo output)
{
    ListCell *cell;

    foreach (cell, take_sequence_states()) {
        const SequenceState *state = lfirst(cell);
        const char *name = get_rel_name(state->sequence);

        if (name)
            write_text_row(output, RESTORE_RECORD_ADDED_ROW, SEQUENCES_TABLE_NAME,
                           (const char *[]){"sequence", "state"}, (const char *[]){name, state->state});
    }
}

static void close_writer(RowWriter *writer)
{
    if (writer->row_context)
        MemoryContextDelete(writer->row_context);
    table_close(writer->relation, AccessShareLock);
}

/* Calls `visit` for each tuple of the block that is visible to the active snapshot. */
static void visit_block(Relation relation, BlockNumber block, TupleVisitor visit, void *argument)
{
    HeapTupleData tuples[MaxHeapTuplesPerPage];
    int tuple_count = 0;
    Buffer buffer = ReadBuffer(relation, block);
    Page page = BufferGetPage(buffer);

    CHECK_FOR_INTERRUPTS();
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    for (int offset = FirstOffsetNumber; offset <= (int)PageGetMaxOffsetNumber(page); offset++) {
        ItemId item = PageGetItemId(page, offset);
        HeapTuple tuple = &tuples[tuple_count];

        if (!ItemIdIsNormal(item))
            continue;
        *tuple = (HeapTupleData){.t_len = ItemIdGetLength(item),
                                 .t_tableOid = RelationGetRelid(relation),
                                 .t_data = (HeapTupleHeader)PageGetItem(page, item)};
        ItemPointerSet(&tuple->t_self, block, offset);
        tuple_count += HeapTupleSatisfiesVisibility(tuple, GetActiveSnapshot(), buffer);
    }
    /* The pin keeps the tuples from moving. */
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    for (int i = 0; i < tuple_count; i++)
        visit(&tuples[i], argument);
    ReleaseBuffer(buffer);
}

static void visit_blocks_from(Relation relation, BlockNumber first_block, TupleVisitor visit, void *argument)
{
    BlockNumber block_count = RelationGetNumberOfBlocks(relation);

    for (BlockNumber block = first_block; block < block_count; block++)
        visit_block(relation, block, visit, argument);
}

/* Passes on the tuples of one page that the run has not retained. */
typedef struct {
    RetainedTuples *retained;
    Page saved_page; /* only before the restore */
    TupleVisitor visit;
    void *argument;
} PageFilter;

/* A tuple never changes its offset number or raw xmin, and a run's transaction IDs are not in the image. */
static void filter_added_tuple(HeapTuple tuple, void *argument)
{
    const PageFilter *filter = argument;
    OffsetNumber offset = ItemPointerGetOffsetNumber(&tuple->t_self);

    if (offset <= PageGetMaxOffsetNumber(filter->saved_page)) {
        ItemId item = PageGetItemId(filter->saved_page, offset);

        filter->retained->is_retained[offset] =
            ItemIdIsNormal(item) &&
            HeapTupleHeaderGetRawXmin((HeapTupleHeader)PageGetItem(filter->saved_page, item)) ==
                HeapTupleHeaderGetRawXmin(tuple->t_data);
    }
    if (!filter->retained->is_retained[offset])
        filter->visit(tuple, filter->argument);
}

static void filter_removed_tuple(HeapTuple tuple, void *argument)
{
    const PageFilter *filter = argument;

    if (!filter->retained->is_retained[ItemPointerGetOffsetNumber(&tuple->t_self)])
        filter->visit(tuple, filter->argument);
}

/* Visits the visible tuples that are not in `fork`, the saved main fork of `relation`; all of them if `fork`
 * is nullptr. Returns RetainedTuples for each changed page of `fork`. */
static List *visit_added_tuples(Relation relation, const ForkImage *fork, TupleVisitor visit, void *argument)
{
    List *pages = NIL;

    if (!fork) {
        visit_blocks_from(relation, 0, visit, argument);
        return NIL;
    }

    BlockNumber block_count = fork->is_file_changed ? RelationGetNumberOfBlocks(relation) : fork->block_count;
    for (int block = -1; (block = bms_next_member(fork->changed_blocks, block)) >= 0;) {
        PageFilter filter = {palloc0(sizeof(RetainedTuples)), storage_get_page(fork, block), visit, argument};

        filter.retained->block = block;
        pages = lappend(pages, filter.retained);
        if ((BlockNumber)block < block_count)
            visit_block(relation, block, filter_added_tuple, &filter);
    }
    if (block_count > fork->block_count)
        visit_blocks_from(relation, fork->block_count, visit, argument);
    return pages;
}

/* A TupleVisitor that appends the first column, an OID, to a List. */
static void collect_leading_oid(HeapTuple tuple, void *argument)
{
    List **oids = argument;

    *oids = lappend_oid(*oids, *(const Oid *)GETSTRUCT(tuple));
}

/* Returns the first column of the rows that the run inserted or updated in a system catalog. */
static List *list_written_oids(StorageImage *storage, Oid catalog_oid)
{
    Relation relation = open_heap(catalog_oid);
    List *oids = NIL;

    visit_added_tuples(relation, storage_find_main_fork(storage, relation->rd_locator), collect_leading_oid,
                       &oids);
    table_close(relation, AccessShareLock);
    return oids;
}

/* Returns the OIDs of the relations whose definition may have changed, except the dropped ones. */
static List *list_redefined_relations(const TableCatalog *catalog, StorageImage *storage)
{
    List *oids = list_concat(list_written_oids(storage, RelationRelationId),
                             list_written_oids(storage, AttributeRelationId));
    ListCell *cell;

    /* Renaming a schema renames its tables. */
    foreach (cell, list_written_oids(storage, NamespaceRelationId)) {
        if (!isAnyTempNamespace(lfirst_oid(cell)))
            return list_concat(oids, catalog->all_oids);
    }
    return list_concat(oids, catalog->user_type_oids);
}

/* Returns the sorted OIDs of the relations whose rows may differ from the image. */
static List *list_candidate_relations(const TableCatalog *catalog, StorageImage *storage)
{
    List *oids = NIL;
    ListCell *cell;

    foreach (cell, storage_collect_changes(storage)) {
        const ForkImage *fork = lfirst(cell);

        if (hash_search(catalog->tables, &fork->relation, HASH_FIND, nullptr))
            oids = lappend_oid(oids, fork->relation);
    }
    if (storage_has_catalog_changes(storage))
        oids = list_concat(oids, list_redefined_relations(catalog, storage));
    list_sort(oids, list_oid_cmp);
    list_deduplicate_oid(oids);
    return oids;
}

/* Returns a TableComparison for each catalog of definitions. */
static List *write_added_definitions(StorageImage *storage, StringInfo output)
{
    List *comparisons = NIL;
    List *altered_oids = list_written_oids(storage, AttributeRelationId);
    ListCell *cell;

    list_sort(altered_oids, list_oid_cmp);
    list_deduplicate_oid(altered_oids);
    foreach (cell, list_column_order_conflicts(altered_oids))
        write_definition(output, RESTORE_RECORD_ADDED_ROW, lfirst(cell));
    foreach (cell, list_definition_catalogs()) {
        RowWriter writer = {
            .relation = open_heap(lfirst_oid(cell)), .kind = RESTORE_RECORD_ADDED_ROW, .output = output};
        const ForkImage *fork = storage_find_main_fork(storage, writer.relation->rd_locator);
        TableComparison *comparison = palloc(sizeof *comparison);

        *comparison =
            (TableComparison){lfirst_oid(cell), !fork,
                              visit_added_tuples(writer.relation, fork, write_definition_record, &writer),
                              write_definition_record};
        comparisons = lappend(comparisons, comparison);
        close_writer(&writer);
    }
    return comparisons;
}

List *diff_write_added_rows(const TableCatalog *catalog, StorageImage *storage, StringInfo output)
{
    List *candidates = list_candidate_relations(catalog, storage);
    List *comparisons = storage_has_catalog_changes(storage) ? write_added_definitions(storage, output) : NIL;
    ListCell *cell;

    write_sequence_states(output);
    foreach (cell, candidates) {
        const SavedTable *saved_table = hash_search(catalog->tables, &lfirst_oid(cell), HASH_FIND, nullptr);
        TableComparison *comparison = palloc(sizeof *comparison);

        *comparison =
            (TableComparison){.oid = lfirst_oid(cell), .is_replaced = true, .write = write_row_record};
        if (saved_table)
            comparisons = lappend(comparisons, comparison);
        if (!is_current_data_table(comparison->oid))
            continue;

        RowWriter writer = {
            .relation = open_heap(comparison->oid), .kind = RESTORE_RECORD_ADDED_ROW, .output = output};
        comparison->is_replaced =
            !saved_table || (storage_has_catalog_changes(storage) &&
                             strcmp(saved_table->signature, format_table_signature(writer.relation)) != 0);

        const ForkImage *fork =
            comparison->is_replaced ? nullptr : storage_find_main_fork(storage, writer.relation->rd_locator);
        comparison->pages = visit_added_tuples(writer.relation, fork, write_row_record, &writer);
        close_writer(&writer);
    }
    return comparisons;
}

void diff_write_removed_rows(const List *comparisons, StringInfo output)
{
    ListCell *cell;

    foreach (cell, comparisons) {
        const TableComparison *comparison = lfirst(cell);
        RowWriter writer = {
            .relation = open_heap(comparison->oid), .kind = RESTORE_RECORD_REMOVED_ROW, .output = output};
        ListCell *page_cell;

        if (comparison->is_replaced)
            visit_blocks_from(writer.relation, 0, comparison->write, &writer);
        foreach (page_cell, comparison->pages) {
            PageFilter filter = {
                .retained = lfirst(page_cell), .visit = comparison->write, .argument = &writer};

            visit_block(writer.relation, filter.retained->block, filter_removed_tuple, &filter);
        }
        close_writer(&writer);
    }
}
