#include "engine/dpor/predicate_index.h"

#include "base/hash.h"

/* A predicate whose list already has this length is treated as matching every row of its relation. */
constexpr guint MAX_LIST_LENGTH = 256;

/* A residual condition is the part of a predicate that only the server can evaluate. After this many
 * evaluations, a row counts as satisfying every further one. */
constexpr guint MAX_EVALUATIONS = 20'000;

/* A residual condition that this many row versions have satisfied, and none has failed, is not evaluated
 * again. A program's rows differ in each run, and would use up MAX_EVALUATIONS. */
constexpr guint MAX_MATCHES_WITHOUT_MISMATCH = 64;

typedef struct {
    Predicate *predicate;
    guint64 object;
    ActorSet readers;
    StepId hidden_step_id; /* a step whose rows no scan with this predicate can see, or 0 */
    guint match_count;     /* of the evaluations of its residual condition */
    bool has_mismatch;
} IndexedPredicate;

typedef struct {
    GPtrArray *all;            /* IndexedPredicate */
    GPtrArray *unindexed;      /* those without an equality condition */
    GArray *columns;           /* the column numbers under which some predicate is listed */
    bool has_overflow;         /* some predicate is treated as matching every row */
    bool has_ordered_overflow; /* one of those has READ_DEPENDS_ON_ROW_ORDER */
} RelationPredicates;

struct PredicateIndex {
    MatchFunction *match;
    void *context;
    bool evaluates_rechecks;
    GHashTable *predicates;  /* id -> IndexedPredicate */
    GHashTable *relations;   /* oid -> RelationPredicates */
    GHashTable *lists;       /* relation, column and value -> GPtrArray of IndexedPredicate */
    GHashTable *evaluations; /* predicate, change, version and PredicatePart -> 1 + the MatchResult */
};

static void indexed_predicate_free(gpointer data)
{
    g_free(((IndexedPredicate *)data)->predicate);
    g_free(data);
}

static void relation_predicates_free(gpointer data)
{
    RelationPredicates *relation = data;

    g_ptr_array_unref(relation->all);
    g_ptr_array_unref(relation->unindexed);
    g_array_unref(relation->columns);
    g_free(relation);
}

PredicateIndex *predicate_index_new(MatchFunction *match, void *context, bool evaluates_rechecks)
{
    PredicateIndex *index = g_new(PredicateIndex, 1);

    *index =
        (PredicateIndex){match,
                         context,
                         evaluates_rechecks,
                         g_hash_table_new_full(nullptr, nullptr, nullptr, indexed_predicate_free),
                         g_hash_table_new_full(nullptr, nullptr, nullptr, relation_predicates_free),
                         g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref),
                         g_hash_table_new(nullptr, nullptr)};
    return index;
}

void predicate_index_free(PredicateIndex *index)
{
    g_hash_table_unref(index->evaluations);
    g_hash_table_unref(index->lists);
    g_hash_table_unref(index->relations);
    g_hash_table_unref(index->predicates);
    g_free(index);
}

static gpointer get_list_key(guint32 relation, guint32 column_number, guint32 value_hash)
{
    return HASH_KEY(hash_mix(relation, (guint64)column_number << 32 | value_hash));
}

static guint64 get_relation_object(guint32 relation)
{
    return hash_mix(RULE_SNAPSHOT, relation);
}

static RelationPredicates *ensure_relation(PredicateIndex *index, guint32 oid)
{
    RelationPredicates *relation = g_hash_table_lookup(index->relations, GUINT_TO_POINTER(oid));

    if (!relation) {
        relation = g_new(RelationPredicates, 1);
        *relation = (RelationPredicates){.all = g_ptr_array_new(),
                                         .unindexed = g_ptr_array_new(),
                                         .columns = g_array_new(FALSE, FALSE, sizeof(guint32))};
        g_hash_table_insert(index->relations, GUINT_TO_POINTER(oid), relation);
    }
    return relation;
}

/* Chooses the equality condition with the shortest lists. Returns the length of its longest, or G_MAXUINT if
 * the predicate has no such condition. */
static guint choose_condition(const PredicateIndex *index, const Predicate *predicate,
                              EqualityCondition *chosen)
{
    guint chosen_length = G_MAXUINT;
    EqualityCondition condition;

    for (guint32 cursor = 0; predicate_next_equality(predicate, &cursor, &condition);) {
        guint length = 0;

        for (guint32 i = 0; i < condition.value_count; i++) {
            const GPtrArray *list =
                g_hash_table_lookup(index->lists, get_list_key(predicate->relation, condition.column_number,
                                                               condition.value_hashes[i]));

            length = MAX(length, list ? list->len : 0);
        }
        if (length < chosen_length) {
            chosen_length = length;
            *chosen = condition;
        }
    }
    return chosen_length;
}

static void add_to_lists(PredicateIndex *index, RelationPredicates *relation, IndexedPredicate *entry,
                         EqualityCondition condition)
{
    guint column_index = 0;

    while (column_index < relation->columns->len &&
           g_array_index(relation->columns, guint32, column_index) != condition.column_number)
        column_index++;
    if (column_index == relation->columns->len)
        g_array_append_val(relation->columns, condition.column_number);
    for (guint32 i = 0; i < condition.value_count; i++) {
        gpointer key =
            get_list_key(entry->predicate->relation, condition.column_number, condition.value_hashes[i]);

        if (!g_hash_table_contains(index->lists, key))
            g_hash_table_insert(index->lists, key, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(index->lists, key), entry);
    }
}

static IndexedPredicate *add_predicate(PredicateIndex *index, const Predicate *predicate)
{
    RelationPredicates *relation = ensure_relation(index, predicate->relation);
    IndexedPredicate *entry = g_new(IndexedPredicate, 1);
    EqualityCondition condition = {};

    *entry = (IndexedPredicate){.predicate = g_memdup2(predicate, predicate->size), .object = predicate->id};
    g_hash_table_insert(index->predicates, HASH_KEY(predicate->id), entry);

    guint length = choose_condition(index, entry->predicate, &condition);

    if ((length == G_MAXUINT ? relation->unindexed->len : length) >= MAX_LIST_LENGTH) {
        entry->object = get_relation_object(predicate->relation);
        relation->has_overflow = true;
        relation->has_ordered_overflow |= (predicate->flags & READ_DEPENDS_ON_ROW_ORDER) != 0;
        return entry;
    }
    g_ptr_array_add(relation->all, entry);
    if (length == G_MAXUINT)
        g_ptr_array_add(relation->unindexed, entry);
    else
        add_to_lists(index, relation, entry, condition);
    return entry;
}

guint64 predicate_index_add(PredicateIndex *index, const LateAccess *scan, bool *is_new)
{
    IndexedPredicate *entry = g_hash_table_lookup(index->predicates, HASH_KEY(scan->predicate->id));

    if (!entry) {
        entry = add_predicate(index, scan->predicate);
        entry->hidden_step_id = scan->hidden_step_id;
        *is_new = true;
    }
    if (entry->hidden_step_id != 0 && entry->hidden_step_id != scan->hidden_step_id) {
        entry->hidden_step_id = 0;
        *is_new = true;
    }
    *is_new |= (scan->readers & ~entry->readers) != 0;
    entry->readers |= scan->readers;
    return entry->object;
}

static MatchResult evaluate_part(PredicateIndex *index, IndexedPredicate *entry, PredicatePart part,
                                 const RowChange *change, RowVersion version)
{
    const Predicate *predicate = entry->predicate;
    bool is_residual = part == PREDICATE_RESIDUAL;
    gpointer key = HASH_KEY(hash_mix(hash_mix(predicate->id, change->id), 2 * part + version));
    int known_result = GPOINTER_TO_INT(g_hash_table_lookup(index->evaluations, key));

    if (known_result)
        return known_result - 1;
    if (is_residual && !entry->has_mismatch && entry->match_count >= MAX_MATCHES_WITHOUT_MISMATCH)
        return MATCH_UNKNOWN;

    g_autoptr(GBytes) request = g_hash_table_size(index->evaluations) < MAX_EVALUATIONS
                                    ? predicate_build_match_request(predicate, part, change, version)
                                    : nullptr;
    MatchResult result = request ? index->match(index->context, request) : MATCH_UNKNOWN;

    if (request)
        g_hash_table_insert(index->evaluations, key, GINT_TO_POINTER(1 + result));
    entry->match_count += is_residual && result == MATCH_HOLDS;
    entry->has_mismatch |= is_residual && result == MATCH_FAILS;
    return result;
}

static bool matches_version(PredicateIndex *index, IndexedPredicate *entry, const RowChange *change,
                            RowVersion version)
{
    return predicate_may_match(entry->predicate, change, version) &&
           evaluate_part(index, entry, PREDICATE_RESIDUAL, change, version) != MATCH_FAILS;
}

/* Returns true if the scan locks the row and uses its latest version, whichever of the two its snapshot sees.
 * See "Rechecked rows" in README.md. */
static bool is_rechecked(PredicateIndex *index, IndexedPredicate *entry, const RowChange *change)
{
    const Predicate *predicate = entry->predicate;

    for (RowVersion version = VERSION_OLD; version <= VERSION_NEW; version++) {
        if (!(predicate->flags & READ_IS_RECHECKED) || !predicate_may_match(predicate, change, version) ||
            (index->evaluates_rechecks &&
             evaluate_part(index, entry, PREDICATE_LOCK_CONDITION, change, version) != MATCH_HOLDS))
            return false;
    }
    return true;
}

/* One search for the predicates that a row version satisfies. `writer` is -1 to find the scans that depend on
 * the physical order of rows. */
typedef struct {
    PredicateIndex *index;
    const RowChange *change;
    RowVersion version;
    int writer;
    GArray *accesses;
    StepId step_id; /* of the writer */
} Lookup;

static void append_access(const Lookup *lookup, guint64 object)
{
    Access access = lookup->writer < 0
                        ? (Access){hash_mix(RULE_HEAP_ORDER, object), ACCESS_WRITE, .rule = RULE_HEAP_ORDER}
                        : (Access){object, ACCESS_PUBLISH, .rule = RULE_SNAPSHOT};

    g_array_append_val(lookup->accesses, access);
}

static void search_list(const Lookup *lookup, const GPtrArray *list)
{
    for (guint i = 0; list && i < list->len; i++) {
        IndexedPredicate *entry = list->pdata[i];
        bool is_relevant = lookup->writer < 0
                               ? entry->predicate->flags & READ_DEPENDS_ON_ROW_ORDER &&
                                     entry->hidden_step_id != lookup->step_id
                               : entry->readers & ~ACTOR_BIT(lookup->writer) &&
                                     predicate_is_sensitive_to(entry->predicate, lookup->change) &&
                                     !is_rechecked(lookup->index, entry, lookup->change);

        if (is_relevant && matches_version(lookup->index, entry, lookup->change, lookup->version))
            append_access(lookup, entry->object);
    }
}

static void search_relation(const Lookup *lookup)
{
    guint32 oid = lookup->change->relation;
    const RelationPredicates *relation = g_hash_table_lookup(lookup->index->relations, GUINT_TO_POINTER(oid));

    if (!relation || !lookup->change->has_version[lookup->version])
        return;
    if (lookup->writer < 0 ? relation->has_ordered_overflow : relation->has_overflow)
        append_access(lookup, get_relation_object(oid));
    for (guint i = 0; i < relation->columns->len; i++) {
        guint32 column_number = g_array_index(relation->columns, guint32, i);
        guint32 hash = row_change_get_value_hash(lookup->change, lookup->version, column_number);

        if (hash == VALUE_HASH_UNKNOWN) {
            search_list(lookup, relation->all);
            return;
        }
        search_list(lookup,
                    g_hash_table_lookup(lookup->index->lists, get_list_key(oid, column_number, hash)));
    }
    search_list(lookup, relation->unindexed);
}

void predicate_index_find_readers(PredicateIndex *index, const RowChange *change, int writer,
                                  GArray *accesses)
{
    search_relation(&(Lookup){index, change, VERSION_OLD, writer, accesses, 0});
    search_relation(&(Lookup){index, change, VERSION_NEW, writer, accesses, 0});
}

void predicate_index_find_ordered_scans(PredicateIndex *index, const RowChange *change, StepId step_id,
                                        GArray *accesses)
{
    search_relation(&(Lookup){index, change, VERSION_NEW, -1, accesses, step_id});
}
