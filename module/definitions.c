#include "definitions.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_description.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_index.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "rewrite/rewriteSupport.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "observer.h"

List *list_definition_catalogs(void)
{
    List *oids = list_concat(list_make5_oid(RewriteRelationId, ProcedureRelationId, ConstraintRelationId,
                                            AttrDefaultRelationId, DescriptionRelationId),
                             list_make5_oid(IndexRelationId, TriggerRelationId, PolicyRelationId,
                                            RelationRelationId, AttributeRelationId));

    return list_concat_unique_oid(list_concat(oids, list_make2_oid(EnumRelationId, DependRelationId)),
                                  list_attribute_catalogs());
}

/* Returns 0 for NULL. */
static Datum get_column(Relation catalog, HeapTuple tuple, AttrNumber column_number)
{
    return heap_getattr(tuple, column_number, RelationGetDescr(catalog), &(bool){});
}

static bool set_definition(Definition *definition, const char *prefix, ObjectAddress address, Datum source)
{
    const char *identity = getObjectIdentity(&address, true);

    if (!identity || strstr(identity, "pg_temp"))
        return false;
    *definition =
        (Definition){psprintf("%s%s %s", prefix, getObjectTypeDescription(&address, true), identity),
                     TextDatumGetCString(source)};
    return true;
}

static bool read_rule(const FormData_pg_rewrite *rule, Definition *definition)
{
    if (strcmp(NameStr(rule->rulename), ViewSelectRuleName) == 0)
        return set_definition(definition, "", (ObjectAddress){RelationRelationId, rule->ev_class, 0},
                              OidFunctionCall1(F_PG_GET_VIEWDEF_OID, ObjectIdGetDatum(rule->ev_class)));
    return set_definition(definition, "", (ObjectAddress){RewriteRelationId, rule->oid, 0},
                          OidFunctionCall1(F_PG_GET_RULEDEF_OID, ObjectIdGetDatum(rule->oid)));
}

/* The server's own choice of a name depends on the order of creation. It ends in a label and perhaps a
 * number. */
static bool is_generated_name(const char *name)
{
    static const char *const labels[] = {"idx",   "key",  "pkey",  "excl", "fkey",
                                         "check", "null", "ccnew", "ccold"};
    const char *label = strrchr(name, '_');

    for (size_t i = 0; label && i < lengthof(labels); i++) {
        const char *number = label + 1 + strlen(labels[i]);

        if (strncmp(label + 1, labels[i], strlen(labels[i])) == 0 &&
            number[strspn(number, "0123456789")] == '\0')
            return true;
    }
    return false;
}

/* The server joins the names of the table and of the columns, and numbers the result if that is in use. */
static bool has_generated_constraint_name(Relation catalog, HeapTuple tuple)
{
    const FormData_pg_constraint *constraint = (Form_pg_constraint)GETSTRUCT(tuple);
    const char *name = NameStr(constraint->conname);
    Datum key = get_column(catalog, tuple, Anum_pg_constraint_conkey);

    if (!is_generated_name(name))
        return false;
    if (!key || constraint->contype == CONSTRAINT_EXCLUSION || isdigit((unsigned char)name[strlen(name) - 1]))
        return true;

    ArrayType *column_numbers = DatumGetArrayTypeP(key);
    int column_count = ArrayGetNItems(ARR_NDIM(column_numbers), ARR_DIMS(column_numbers));
    const char *columns = nullptr;

    for (int i = 0; i < column_count && (constraint->contype != CONSTRAINT_CHECK || column_count == 1); i++) {
        AttrNumber number = ((const int16 *)ARR_DATA_PTR(column_numbers))[i];
        const char *column = get_attname(constraint->conrelid, number, true);

        columns = columns && column ? psprintf("%s_%s", columns, column) : column;
    }
    return strcmp(name,
                  makeObjectName(get_rel_name(constraint->conrelid), columns, strrchr(name, '_') + 1)) == 0;
}

/* A constraint is named by its table or domain, since the server may have chosen its own name. */
static bool read_constraint(Relation catalog, HeapTuple tuple, Definition *definition)
{
    const FormData_pg_constraint *constraint = (Form_pg_constraint)GETSTRUCT(tuple);
    const char *name = NameStr(constraint->conname);
    bool has_own_name =
        !has_generated_constraint_name(catalog, tuple) && !OidIsValid(constraint->conparentid);

    return (constraint->contype == CONSTRAINT_CHECK || constraint->contype == CONSTRAINT_FOREIGN ||
            constraint->contype == CONSTRAINT_EXCLUSION || constraint->contype == CONSTRAINT_UNIQUE) &&
           set_definition(definition, has_own_name ? psprintf("constraint %s on ", name) : "constraint on ",
                          OidIsValid(constraint->conrelid)
                              ? (ObjectAddress){RelationRelationId, constraint->conrelid, 0}
                              : (ObjectAddress){TypeRelationId, constraint->contypid, 0},
                          OidFunctionCall1(F_PG_GET_CONSTRAINTDEF_OID, ObjectIdGetDatum(constraint->oid)));
}

/* An index is named by its table too. An invalid one is left by a failed command. */
static bool read_index(const FormData_pg_index *index, Definition *definition)
{
    if (index->indrelid < FirstNormalObjectId || !index->indisvalid ||
        get_rel_relkind(index->indrelid) == RELKIND_TOASTVALUE)
        return false;

    const char *sql = pg_get_indexdef_string(index->indexrelid);

    return set_definition(definition, index->indisunique ? "unique index on " : "index on ",
                          (ObjectAddress){RelationRelationId, index->indrelid, 0},
                          CStringGetTextDatum(strstr(sql, " USING ") + 1));
}

static bool read_trigger(const FormData_pg_trigger *trigger, Definition *definition)
{
    /* The name of a foreign key's trigger contains an oid. */
    if (trigger->tgisinternal)
        return trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN &&
               set_definition(definition, "internal trigger on ",
                              (ObjectAddress){RelationRelationId, trigger->tgrelid, 0},
                              CStringGetTextDatum(psprintf("%s tgenabled=%c", get_func_name(trigger->tgfoid),
                                                           trigger->tgenabled)));
    return set_definition(definition, trigger->tgenabled == TRIGGER_DISABLED ? "disabled " : "",
                          (ObjectAddress){TriggerRelationId, trigger->oid, 0},
                          OidFunctionCall1(F_PG_GET_TRIGGERDEF_OID, ObjectIdGetDatum(trigger->oid)));
}

static char *format_expression(Relation catalog, HeapTuple tuple, AttrNumber column_number, Oid table)
{
    Datum tree = get_column(catalog, tuple, column_number);

    return tree ? TextDatumGetCString(
                      OidFunctionCall2(F_PG_GET_EXPR_PG_NODE_TREE_OID, tree, ObjectIdGetDatum(table)))
                : "";
}

static bool read_policy(Relation catalog, HeapTuple tuple, Definition *definition)
{
    const FormData_pg_policy *policy = (Form_pg_policy)GETSTRUCT(tuple);

    return set_definition(
        definition, "", (ObjectAddress){PolicyRelationId, policy->oid, 0},
        CStringGetTextDatum(
            psprintf("USING (%s) WITH CHECK (%s)",
                     format_expression(catalog, tuple, Anum_pg_policy_polqual, policy->polrelid),
                     format_expression(catalog, tuple, Anum_pg_policy_polwithcheck, policy->polrelid))));
}

static int compare_strings(const ListCell *first, const ListCell *second)
{
    return strcmp(lfirst(first), lfirst(second));
}

static bool has_own_columns(char relation_kind)
{
    return relation_kind != RELKIND_INDEX && relation_kind != RELKIND_PARTITIONED_INDEX &&
           relation_kind != RELKIND_TOASTVALUE && relation_kind != RELKIND_SEQUENCE;
}

List *list_privileges(Datum column, Oid owner)
{
    Acl *privileges = column ? DatumGetAclP(column) : nullptr;
    List *entries = NIL;

    for (int i = 0; privileges && i < ACL_NUM(privileges); i++) {
        if (!OidIsValid(owner) || ACL_DAT(privileges)[i].ai_grantee != owner)
            entries = lappend(entries,
                              OidOutputFunctionCall(F_ACLITEMOUT, PointerGetDatum(&ACL_DAT(privileges)[i])));
    }
    list_sort(entries, compare_strings);
    return entries;
}

static Datum join_clauses(const List *clauses)
{
    StringInfo output = makeStringInfo();
    ListCell *cell;

    foreach (cell, clauses)
        appendStringInfo(output, "%s%s", output->len > 0 ? " " : "", (const char *)lfirst(cell));
    return CStringGetTextDatum(output->data);
}

char *join_sorted(List *strings)
{
    list_sort(strings, compare_strings);
    return TextDatumGetCString(join_clauses(strings));
}

List *append_preexisting_oid(List *clauses, Oid object)
{
    bool is_new = observer_memory->first_new_oid != 0 && object >= observer_memory->first_new_oid;

    return is_new ? clauses : lappend(clauses, psprintf("oid=%u", object));
}

static bool read_column(Relation catalog, HeapTuple tuple, Definition *definition)
{
    const FormData_pg_attribute *column = (Form_pg_attribute)GETSTRUCT(tuple);

    if (column->attnum <= 0 || column->attisdropped || !has_own_columns(get_rel_relkind(column->attrelid)))
        return false;

    char *type = psprintf("%s%s", format_type_with_typemod(column->atttypid, column->atttypmod),
                          column->attnotnull ? " NOT NULL" : "");

    return set_definition(
        definition, "", (ObjectAddress){RelationRelationId, column->attrelid, column->attnum},
        join_clauses(
            lcons(type, list_privileges(get_column(catalog, tuple, Anum_pg_attribute_attacl), InvalidOid))));
}

static bool is_valid_index(const FormData_pg_class *relation)
{
    return relation->relkind == RELKIND_INDEX && !IsToastNamespace(relation->relnamespace) &&
           get_index_isvalid(relation->oid);
}

/* The server names an index after its table and its columns, unless it must shorten or number that name. */
static bool has_generated_index_name(const FormData_pg_class *index)
{
    const char *name = NameStr(index->relname);
    const char *table_prefix = psprintf("%s_", get_rel_name(IndexGetRelation(index->oid, false)));
    bool is_plain_index = is_generated_name(name) && strcmp(strrchr(name, '_'), "_idx") == 0;
    const char *prefix =
        is_plain_index ? psprintf("%s%s_", table_prefix, get_attname(index->oid, 1, false)) : table_prefix;

    return is_generated_name(name) &&
           (isdigit((unsigned char)name[strlen(name) - 1]) || strstr(name, "_cc") ||
            strlen(name) == NAMEDATALEN - 1 || strncmp(name, prefix, strlen(prefix)) == 0);
}

static bool read_relation(Relation catalog, HeapTuple tuple, Definition *definition)
{
    const FormData_pg_class *relation = (Form_pg_class)GETSTRUCT(tuple);
    List *clauses = list_privileges(get_column(catalog, tuple, Anum_pg_class_relacl), relation->relowner);
    ListCell *cell;

    if (relation->relkind == RELKIND_SEQUENCE || relation->relkind == RELKIND_VIEW)
        clauses = append_preexisting_oid(clauses, relation->oid);
    if (!clauses && !has_own_columns(relation->relkind) && !is_valid_index(relation) &&
        relation->relkind != RELKIND_TOASTVALUE)
        return false;
    foreach (cell, untransformRelOptions(get_column(catalog, tuple, Anum_pg_class_reloptions)))
        clauses = lappend(clauses,
                          psprintf("%s=%s", lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell))));
    list_sort(clauses, compare_strings);
    if (relation->relkind == RELKIND_INDEX && has_generated_index_name(relation))
        return clauses &&
               set_definition(definition, "options of an index on ",
                              (ObjectAddress){RelationRelationId, IndexGetRelation(relation->oid, false), 0},
                              join_clauses(clauses));
    if (relation->relkind == RELKIND_TOASTVALUE)
        return clauses &&
               set_definition(definition, "TOAST options of ",
                              (ObjectAddress){RelationRelationId,
                                              atooid(NameStr(relation->relname) + strlen("pg_toast_")), 0},
                              join_clauses(clauses));
    if (relation->relrowsecurity)
        clauses = lappend(clauses, "ENABLE ROW LEVEL SECURITY");
    return set_definition(definition, "", (ObjectAddress){RelationRelationId, relation->oid, 0},
                          join_clauses(clauses));
}

static bool read_routine(Relation catalog, HeapTuple tuple, Definition *definition)
{
    Oid routine = ((Form_pg_proc)GETSTRUCT(tuple))->oid;

    return set_definition(definition, "", (ObjectAddress){ProcedureRelationId, routine, 0},
                          get_column(catalog, tuple, Anum_pg_proc_prosqlbody)
                              ? OidFunctionCall1(F_PG_GET_FUNCTION_SQLBODY, ObjectIdGetDatum(routine))
                              : get_column(catalog, tuple, Anum_pg_proc_prosrc));
}

/* Labels that actors append may come in any order. So a label's position counts only if it was created with
 * its type, or added before another label, which gives it a fraction. */
static bool read_enum_label(HeapTuple tuple, Definition *definition)
{
    const FormData_pg_enum *label = (Form_pg_enum)GETSTRUCT(tuple);
    HeapTuple type = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(label->enumtypid));
    bool has_position =
        label->enumsortorder != (float4)(int)label->enumsortorder ||
        (type && HeapTupleHeaderGetRawXmin(type->t_data) == HeapTupleHeaderGetRawXmin(tuple->t_data));

    return set_definition(
        definition, has_position ? psprintf("label %g of ", label->enumsortorder) : "label of ",
        (ObjectAddress){TypeRelationId, label->enumtypid, 0}, CStringGetTextDatum(NameStr(label->enumlabel)));
}

bool read_definition(Relation catalog, HeapTuple tuple, Definition *definition)
{
    const void *row = GETSTRUCT(tuple);

    switch (RelationGetRelid(catalog)) {
    case RewriteRelationId:
        return read_rule(row, definition);
    case ConstraintRelationId:
        return read_constraint(catalog, tuple, definition);
    case IndexRelationId:
        return read_index(row, definition);
    case TriggerRelationId:
        return read_trigger(row, definition);
    case PolicyRelationId:
        return read_policy(catalog, tuple, definition);
    case RelationRelationId:
        return read_relation(catalog, tuple, definition);
    case AttributeRelationId:
        return read_column(catalog, tuple, definition);
    case EnumRelationId:
        return read_enum_label(tuple, definition);
    case DependRelationId:
        const FormData_pg_depend *member = row;

        return member->deptype == DEPENDENCY_EXTENSION &&
               set_definition(definition, "membership of ",
                              (ObjectAddress){member->classid, member->objid, 0},
                              CStringGetTextDatum("part of an extension"));
    case ProcedureRelationId:
        return read_routine(catalog, tuple, definition);
    case AttrDefaultRelationId:
        const FormData_pg_attrdef *column = row;

        return set_definition(
            definition, "default of ", (ObjectAddress){RelationRelationId, column->adrelid, column->adnum},
            CStringGetTextDatum(format_expression(catalog, tuple, Anum_pg_attrdef_adbin, column->adrelid)));
    case DescriptionRelationId:
        const FormData_pg_description *comment = row;

        return set_definition(definition, "comment on ",
                              (ObjectAddress){comment->classoid, comment->objoid, comment->objsubid},
                              get_column(catalog, tuple, Anum_pg_description_description));
    default:
        return false;
    }
}

/* Returns NIL unless `oid` is that of a permanent table. */
static List *list_column_names(Oid oid)
{
    char kind = get_rel_relkind(oid);
    List *names = NIL;

    if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
        get_rel_persistence(oid) == RELPERSISTENCE_TEMP || get_rel_relispartition(oid))
        return NIL;

    Relation relation = RelationIdGetRelation(oid);

    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(relation), i);

        if (!column->attisdropped)
            names = lappend(names, pstrdup(quote_identifier(NameStr(column->attname))));
    }
    RelationClose(relation);
    return names;
}

List *list_column_order_conflicts(const List *relation_oids)
{
    typedef struct {
        char *name;
        char *ordered_columns;
        char *sorted_columns;
    } Table;
    Table *tables = palloc(list_length(relation_oids) * sizeof *tables);
    int table_count = 0;
    List *conflicts = NIL;
    ListCell *cell;

    foreach (cell, relation_oids) {
        List *names = list_column_names(lfirst_oid(cell));

        if (!names)
            continue;

        Table table = {getObjectIdentity(&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0}, false),
                       .ordered_columns = TextDatumGetCString(join_clauses(names))};

        table.sorted_columns = join_sorted(names);
        for (const Table *other = tables; other < tables + table_count; other++) {
            if (strcmp(table.sorted_columns, other->sorted_columns) != 0 ||
                strcmp(table.ordered_columns, other->ordered_columns) == 0)
                continue;

            Definition *conflict = palloc(sizeof *conflict);

            *conflict = (Definition){
                psprintf("columns of tables %s", join_sorted(list_make2(table.name, other->name))),
                "in different orders"};
            conflicts = lappend(conflicts, conflict);
        }
        tables[table_count++] = table;
    }
    return conflicts;
}
