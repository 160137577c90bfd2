/* Describes the attributes of objects that their definitions leave out, such as owners and privileges, and
 * the objects that consist only of attributes, such as roles. */
#include "definitions.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_auth_members.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_range.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_shdescription.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_type.h"
#include "catalog/system_fk_info.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

typedef struct {
    const char *catalog;

    /* Separated by spaces. A column is left out if it is NULL, if this version lacks it, or if it has the
     * text after its "=". */
    const char *columns;
    bool is_listed_without_attributes; /* a row is reported even if all its columns are left out */
    ObjectType privilege_type;         /* with `owner_column`, it gives the default of an ACL */
    const char *owner_column;
} CatalogColumns;

static const CatalogColumns CATALOGS[] = {
    {"pg_class", .columns = "relowner relpersistence=p relforcerowsecurity=f relreplident=d relispopulated=t "
                            "relpartbound reloftype"},
    {"pg_attribute", .columns = "attstattarget=-1 attidentity= attgenerated= attcompression= attstorage "
                                "attcollation attoptions attfdwoptions"},
    {"pg_constraint", .columns = "condeferrable=f condeferred=f"},
    {"pg_index", .columns = "indisprimary=f indisclustered=f indisreplident=f"},
    {"pg_shdescription", .columns = "description"},
    {"pg_foreign_server", "srvowner srvfdw srvtype srvversion srvoptions srvacl", true, OBJECT_FOREIGN_SERVER,
     "srvowner"},
    {"pg_foreign_data_wrapper", "fdwowner fdwhandler=- fdwvalidator=- fdwoptions fdwacl", true, OBJECT_FDW,
     "fdwowner"},
    {"pg_foreign_table", .columns = "ftserver ftoptions"},
    {"pg_user_mapping", "umoptions", .is_listed_without_attributes = true},
    {"pg_statistic_ext", .columns = "stxowner stxrelid stxkeys stxkind stxexprs stxstattarget=-1"},
    {"pg_cast", "castcontext castfunc castmethod", .is_listed_without_attributes = true},
    {"pg_operator", "oprowner oprcode oprcom oprnegate oprrest=- oprjoin=- oprcanmerge=f oprcanhash=f",
     .is_listed_without_attributes = true},
    {"pg_ts_config_map", .columns = "maptokentype mapseqno mapdict"},
    {"pg_ts_config", "cfgowner cfgparser", .is_listed_without_attributes = true},
    {"pg_ts_dict", "dictowner dicttemplate dictinitoption", .is_listed_without_attributes = true},
    {"pg_collation",
     "collowner collisdeterministic=t collcollate collctype colliculocale colllocale collicurules",
     .is_listed_without_attributes = true},
    {"pg_aggregate",
     .columns = "aggkind=n aggtransfn aggtranstype agginitval aggfinalfn=- aggfinalextra=f aggcombinefn=- "
                "aggserialfn=- "
                "aggdeserialfn=- aggmtransfn=- aggminvtransfn=- aggmfinalfn=- aggminitval aggsortop"},
    {"pg_opclass", "opcowner opcdefault=f", .is_listed_without_attributes = true},
    {"pg_language", "lanowner lanacl", false, OBJECT_LANGUAGE, "lanowner"},
    {"pg_parameter_acl", .columns = "paracl"},
    {"pg_partitioned_table", .columns = "partstrat partattrs partexprs"},
    {"pg_inherits", .columns = "inhparent"},
    {"pg_sequence", .columns = "seqtypid=bigint seqstart seqincrement seqmin seqmax seqcache=1 seqcycle=f"},
    {"pg_proc",
     "proowner prolang prokind=f prorettype=pg_catalog.void proretset=f prosecdef=f proleakproof=f "
     "proisstrict=f provolatile=v "
     "proparallel=u proconfig proargnames "
     "proallargtypes proargmodes probin prosupport=- proargdefaults procost=100 prorows=0 proacl",
     false, OBJECT_FUNCTION, "proowner"},
    {"pg_type", "typowner typbasetype typcollation typtypmod=-1 typnotnull=f typdefault typacl", false,
     OBJECT_TYPE, "typowner"},
    {"pg_range", .columns = "rngsubtype rngcollation rngsubopc rngcanonical=- rngsubdiff=-"},
    {"pg_policy", .columns = "polcmd=* polpermissive=t polroles=public"},
    {"pg_trigger", .columns = "tgenabled=O"},
    {"pg_rewrite", .columns = "ev_enabled=O"},
    {"pg_namespace", "nspowner nspacl", true, OBJECT_SCHEMA, "nspowner"},
    {"pg_database", "datdba datistemplate=f datallowconn=t datconnlimit=-1 datacl", false, OBJECT_DATABASE,
     "datdba"},
    {"pg_authid",
     "rolsuper=f rolinherit=t rolcreaterole=f rolcreatedb=f rolcanlogin=f rolreplication=f rolbypassrls=f "
     "rolconnlimit=-1 rolvaliduntil rolpassword",
     .is_listed_without_attributes = true},
    {"pg_auth_members", .columns = "roleid member admin_option=f inherit_option=t set_option=t"},
    {"pg_db_role_setting", .columns = "setrole=public setconfig"},
    {"pg_default_acl", .columns = "defaclacl"},
    {"pg_extension", .columns = "extowner extnamespace extversion"},
    {"pg_event_trigger", .columns = "evtowner evtevent evtfoid evtenabled=O evttags"},
    {"pg_publication",
     "pubowner puballtables=f pubinsert=t pubupdate=t pubdelete=t pubtruncate=t pubviaroot=f",
     .is_listed_without_attributes = true},
    {"pg_publication_rel", "prattrs prqual", .is_listed_without_attributes = true},
    {"pg_publication_namespace", "", .is_listed_without_attributes = true},
};

List *list_attribute_catalogs(void)
{
    List *oids = NIL;

    for (size_t i = 0; i < lengthof(CATALOGS); i++) {
        Oid catalog = get_relname_relid(CATALOGS[i].catalog, PG_CATALOG_NAMESPACE);

        oids = OidIsValid(catalog) ? lappend_oid(oids, catalog) : oids;
    }
    return oids;
}

static const char *format_role(Oid role)
{
    const char *name = OidIsValid(role) ? GetUserNameFromId(role, true) : "public";

    return name ? name : "a dropped role";
}

/* Returns the catalog to which an oid column of `catalog` refers. */
static Oid find_referenced_catalog(Relation catalog, const char *column_name)
{
    const char *columns = psprintf("{%s}", column_name);

    for (size_t i = 0; i < lengthof(sys_fk_relationships); i++) {
        const SysFKRelationship *key = &sys_fk_relationships[i];

        if (key->fk_table == RelationGetRelid(catalog) && strcmp(key->fk_columns, columns) == 0)
            return key->pk_table;
    }
    elog(ERROR, "pgtangle: column %s of %s has no foreign key", column_name,
         RelationGetRelationName(catalog));
}

/* Returns nullptr for no object, and for the owner of all built-in objects. */
static const char *format_reference(Oid catalog, Oid object)
{
    if (catalog == AuthIdRelationId)
        return object == BOOTSTRAP_SUPERUSERID ? nullptr : format_role(object);
    return OidIsValid(object) ? getObjectIdentity(&(ObjectAddress){catalog, object, 0}, true) : nullptr;
}

/* Roles are a set, and any other objects a list. */
static const char *format_references(Oid catalog, Datum value)
{
    ArrayType *array = DatumGetArrayTypeP(value);
    List *names = NIL;

    for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++) {
        Oid object = ((const Oid *)ARR_DATA_PTR(array))[i];

        names = lappend(names, catalog == AuthIdRelationId
                                   ? (void *)format_role(object)
                                   : psprintf("%d:%s", i + 1, format_reference(catalog, object)));
    }
    return join_sorted(names);
}

/* Returns nullptr for the default privileges, which the first GRANT or REVOKE stores. */
static const char *format_privileges(const CatalogColumns *description, Relation catalog, HeapTuple tuple,
                                     Datum privileges)
{
    const char *text = join_sorted(list_privileges(privileges, InvalidOid));

    if (!description->owner_column)
        return text;

    Oid owner =
        DatumGetObjectId(heap_getattr(tuple, get_attnum(RelationGetRelid(catalog), description->owner_column),
                                      RelationGetDescr(catalog), &(bool){}));
    Datum default_privileges = PointerGetDatum(acldefault(description->privilege_type, owner));

    return strcmp(text, join_sorted(list_privileges(default_privileges, InvalidOid))) == 0 ? nullptr : text;
}

/* Returns nullptr if the column has no n_distinct option. Some builds of the server add a version number of
 * their own, which differs in each run. */
static const char *format_column_options(Datum options)
{
    List *clauses = NIL;
    ListCell *cell;

    foreach (cell, untransformRelOptions(options)) {
        DefElem *option = lfirst(cell);

        if (strstr(option->defname, "n_distinct"))
            clauses = lappend(clauses, psprintf("%s=%s", option->defname, defGetString(option)));
    }
    return clauses ? join_sorted(clauses) : nullptr;
}

/* Returns true for a column of pg_attribute whose value a table's column has inherited from its type. */
static bool is_default_of_type(const char *name, HeapTuple tuple)
{
    const FormData_pg_attribute *column = (Form_pg_attribute)GETSTRUCT(tuple);

    return (strcmp(name, "attstorage") == 0 && column->attstorage == get_typstorage(column->atttypid)) ||
           (strcmp(name, "attcollation") == 0 && column->attcollation == get_typcollation(column->atttypid));
}

/* Returns nullptr if the column is left out. */
static const char *format_column(const CatalogColumns *description, Relation catalog, HeapTuple tuple,
                                 const char *name)
{
    AttrNumber number = get_attnum(RelationGetRelid(catalog), name);
    bool is_null = true;
    Datum value = number > 0 ? heap_getattr(tuple, number, RelationGetDescr(catalog), &is_null) : 0;
    Oid type = is_null ? InvalidOid : TupleDescAttr(RelationGetDescr(catalog), number - 1)->atttypid;
    Oid output_function = InvalidOid;

    if (!is_null && strcmp(name, "attoptions") == 0)
        return format_column_options(value);
    if (!is_null && is_default_of_type(name, tuple))
        return nullptr;
    switch (type) {
    case InvalidOid:
        return nullptr;
    case OIDOID:
        return format_reference(find_referenced_catalog(catalog, name), DatumGetObjectId(value));
    case OIDARRAYOID:
        return format_references(find_referenced_catalog(catalog, name), value);
    case ACLITEMARRAYOID:
        return format_privileges(description, catalog, tuple, value);
    case PG_NODE_TREEOID:
        AttrNumber table_column =
            get_attnum(RelationGetRelid(catalog), strcmp(name, "stxexprs") == 0    ? "stxrelid"
                                                  : strcmp(name, "partexprs") == 0 ? "partrelid"
                                                                                   : "prrelid");
        Datum table =
            table_column > 0 ? heap_getattr(tuple, table_column, RelationGetDescr(catalog), &is_null) : 0;

        return TextDatumGetCString(OidFunctionCall2(F_PG_GET_EXPR_PG_NODE_TREE_OID, value, table));
    default:
        getTypeOutputInfo(type, &output_function, &(bool){});
        return OidOutputFunctionCall(output_function, value);
    }
}

/* The server chooses the name of a TOAST table, and by default that of an index. */
static bool is_internal_relation(Oid relation)
{
    char kind = get_rel_relkind(relation);

    return kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX || kind == RELKIND_TOASTVALUE ||
           get_rel_persistence(relation) == RELPERSISTENCE_TEMP;
}

/* Returns the object that a row describes, or one without a class if the row's columns identify it. */
static ObjectAddress get_object_address_of_row(Relation catalog, HeapTuple tuple)
{
    const void *row = GETSTRUCT(tuple);
    Oid leading_oid = *(const Oid *)row;

    switch (RelationGetRelid(catalog)) {
    case AttributeRelationId:
        return (ObjectAddress){RelationRelationId, leading_oid, ((const FormData_pg_attribute *)row)->attnum};
    case IndexRelationId:
        return (ObjectAddress){RelationRelationId, ((const FormData_pg_index *)row)->indrelid, 0};
    case InheritsRelationId:
    case SequenceRelationId:
    case ForeignTableRelationId:
    case PartitionedRelationId:
        return (ObjectAddress){RelationRelationId, leading_oid, 0};
    case SharedDescriptionRelationId:
        return (ObjectAddress){((const FormData_pg_shdescription *)row)->classoid, leading_oid, 0};
    case AggregateRelationId:
        return (ObjectAddress){ProcedureRelationId, leading_oid, 0};
    case RangeRelationId:
        return (ObjectAddress){TypeRelationId, leading_oid, 0};
    case TSConfigMapRelationId:
        return (ObjectAddress){TSConfigRelationId, leading_oid, 0};
    case AuthMemRelationId:
    case DbRoleSettingRelationId:
        return (ObjectAddress){};
    default:
        return (ObjectAddress){RelationGetRelid(catalog), leading_oid, 0};
    }
}

/* An index is named by its table. */
static const char *describe_index_column(ObjectAddress column)
{
    Oid table = IndexGetRelation(column.objectId, false);

    return is_internal_relation(table)
               ? nullptr
               : psprintf("attributes of column %d of an index on %s", column.objectSubId,
                          getObjectIdentity(&(ObjectAddress){RelationRelationId, table, 0}, false));
}

/* Returns nullptr for an object that is not compared. */
static const char *describe_object(Relation catalog, HeapTuple tuple)
{
    ObjectAddress address = get_object_address_of_row(catalog, tuple);

    if (!OidIsValid(address.classId))
        return psprintf("row of %s", RelationGetRelationName(catalog));
    if (address.objectSubId > 0 && get_rel_relkind(address.objectId) == RELKIND_INDEX)
        return describe_index_column(address);
    if ((address.classId == RelationRelationId && is_internal_relation(address.objectId)) ||
        (RelationGetRelid(catalog) == AttributeRelationId &&
         (address.objectSubId <= 0 || ((Form_pg_attribute)GETSTRUCT(tuple))->attisdropped)))
        return nullptr;

    const char *identity = getObjectIdentity(&address, true);

    if (!identity || strstr(identity, "pg_temp") || strstr(identity, "pg_toast") ||
        strstr(identity, "ConstraintTrigger_"))
        return nullptr;
    return psprintf("attributes of %s %s", getObjectTypeDescription(&address, true), identity);
}

/* Returns true for an object whose contents are in other rows, which its renaming does not change. */
static bool may_exchange_name(Relation catalog, HeapTuple tuple)
{
    char type_kind =
        RelationGetRelid(catalog) == TypeRelationId ? ((Form_pg_type)GETSTRUCT(tuple))->typtype : '\0';

    return RelationGetRelid(catalog) == NamespaceRelationId ||
           RelationGetRelid(catalog) == AuthIdRelationId || type_kind == TYPTYPE_ENUM ||
           type_kind == TYPTYPE_DOMAIN;
}

bool read_attributes(Relation catalog, HeapTuple tuple, Definition *definition)
{
    const CatalogColumns *description = CATALOGS;
    List *clauses = NIL;
    char *position = nullptr;

    while (description < CATALOGS + lengthof(CATALOGS) &&
           strcmp(description->catalog, RelationGetRelationName(catalog)) != 0)
        description++;

    const char *object =
        description < CATALOGS + lengthof(CATALOGS) ? describe_object(catalog, tuple) : nullptr;

    if (!object)
        return false;
    for (char *column = strtok_r(pstrdup(description->columns), " ", &position); column;
         column = strtok_r(nullptr, " ", &position)) {
        const char *name = strsep(&column, "=");
        const char *text = format_column(description, catalog, tuple, name);

        if (text && !(column && strcmp(text, column) == 0))
            clauses = lappend(clauses, psprintf("%s=%s", name, text));
    }

    if (may_exchange_name(catalog, tuple))
        clauses = append_preexisting_oid(clauses, get_object_address_of_row(catalog, tuple).objectId);

    /* An index is named by its table, so its columns must distinguish it from the table's others. */
    if (RelationGetRelid(catalog) == IndexRelationId && clauses)
        clauses = lappend(
            clauses, psprintf("ON (%s)",
                              pg_get_indexdef_columns(((Form_pg_index)GETSTRUCT(tuple))->indexrelid, false)));

    ObjectAddress owner = {.classId = RelationRelationId};

    if (RelationGetRelid(catalog) == SequenceRelationId &&
        sequenceIsOwned(((Form_pg_sequence)GETSTRUCT(tuple))->seqrelid, DEPENDENCY_AUTO, &owner.objectId,
                        &owner.objectSubId))
        clauses = lappend(clauses, psprintf("OWNED BY %s", getObjectIdentity(&owner, false)));
    *definition = (Definition){object, join_sorted(clauses)};
    return clauses || description->is_listed_without_attributes;
}
