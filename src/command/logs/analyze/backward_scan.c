#include "command/logs/analyze/backward_scan.h"

#include "command/logs/parse/prefix.h"
#include "command/logs/parse/reader.h"

constexpr size_t FIRST_CHUNK_SIZE = (size_t)16 * 1024;
constexpr size_t MAX_CHUNK_SIZE = (size_t)256 * 1024;
constexpr size_t LOOKBACK_SIZE = (size_t)256 * 1024;

/* Costs are in bytes passed through the prefilter. Parsing one entry takes about as long as ENTRY_COST
 * bytes. */
constexpr int ENTRY_COST = 8192;
constexpr guint64 INCIDENT_COST = (guint64)256 * 1024;
constexpr guint64 REPEATED_INCIDENT_BUDGET = (guint64)64 << 20;
constexpr guint64 FIRST_INCIDENT_BUDGET = (guint64)4 << 30;

struct BackwardScan {
    const RingBuffer *ring;
    Prefilter *statement_filter;
    guint64 searched_offset;       /* the input up to here has been searched for logged statements */
    guint64 last_statement_offset; /* end of the latest searched range that had one */
    guint64 costs[2];              /* work so far, indexed by `is_first_in_group` */
    bool is_first_in_group;        /* the current incident is the first of its group */
};

/* Collects the relevant entries of one chunk of the ring buffer. */
typedef struct {
    GArray *builders;
    GArray *entries;
    guint64 end_offset;
    bool is_past_end;
    guint64 *cost;
} ChunkEntries;

BackwardScan *backward_scan_new(const RingBuffer *ring)
{
    BackwardScan *backward_scan = g_new0(BackwardScan, 1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    for (MessageKind kind = MESSAGE_STATEMENT; kind <= MESSAGE_TIMED_EXECUTE; kind++) {
        for (const Translation *translation = catalog_get_translations(kind); translation->format;
             translation++) {
            g_autofree char *start = g_strndup(translation->format, strcspn(translation->format, "%"));

            if (*start)
                g_strv_builder_add(builder, start);
        }
    }

    g_auto(GStrv) needles = g_strv_builder_end(builder);
    backward_scan->ring = ring;
    backward_scan->statement_filter = prefilter_new((const char *const *)needles);
    return backward_scan;
}

void backward_scan_free(BackwardScan *backward_scan)
{
    prefilter_free(backward_scan->statement_filter);
    g_free(backward_scan);
}

static bool has_statements(BackwardScan *backward_scan, guint64 offset)
{
    guint64 start = MAX(backward_scan->searched_offset, offset - MIN(offset, LOOKBACK_SIZE));

    for (guint64 end = offset; end > start && backward_scan->last_statement_offset < offset;) {
        Slice lines = ring_buffer_get_lines_before(backward_scan->ring, end, end - start);

        if (prefilter_find(backward_scan->statement_filter, lines))
            backward_scan->last_statement_offset = offset;
        end = slice_length(lines) ? end - slice_length(lines) : 0;
    }
    backward_scan->searched_offset = MAX(backward_scan->searched_offset, offset);
    return backward_scan->last_statement_offset &&
           backward_scan->last_statement_offset + 2 * LOOKBACK_SIZE >= offset;
}

bool backward_scan_should_run(BackwardScan *backward_scan, const Position *position, bool is_first_in_group)
{
    guint64 budget = is_first_in_group ? FIRST_INCIDENT_BUDGET + position->offset
                                       : REPEATED_INCIDENT_BUDGET + position->offset / 16;

    backward_scan->is_first_in_group = is_first_in_group;
    return backward_scan->costs[is_first_in_group] < budget &&
           has_statements(backward_scan, position->offset);
}

static TransactionBuilder *get_builder(const GArray *builders, guint index)
{
    return &g_array_index(builders, TransactionBuilder, index);
}

static void collect_entry(const LogEntry *entry, void *data)
{
    ChunkEntries *chunk_entries = data;

    *chunk_entries->cost += ENTRY_COST;
    chunk_entries->is_past_end |= entry->position.offset >= chunk_entries->end_offset;
    for (guint i = 0; i < chunk_entries->builders->len && entry->position.offset < chunk_entries->end_offset;
         i++) {
        const TransactionBuilder *builder = get_builder(chunk_entries->builders, i);
        int pid = builder->transaction->pid;

        if (!builder->is_done &&
            (entry->pid ? entry->pid == pid : prefix_has_number(entry_get_field(entry, FIELD_PREFIX), pid))) {
            StatementEntry statement_entry = statement_entry_parse(entry, pid);

            g_array_append_val(chunk_entries->entries, statement_entry);
        }
    }
}

/* Returns the pids of the unfinished builders, in decimal and as the hexadecimal suffix of a session id.
 * Returns nullptr if all are done. */
static GStrv list_pid_needles(const GArray *builders)
{
    g_autoptr(GPtrArray) needles = g_ptr_array_new();

    for (guint i = 0; i < builders->len; i++) {
        int pid = get_builder(builders, i)->transaction->pid;

        if (get_builder(builders, i)->is_done)
            continue;
        g_ptr_array_add(needles, g_strdup_printf("%d", pid));
        g_ptr_array_add(needles, g_strdup_printf(".%x", (unsigned)pid));
    }
    if (!needles->len)
        return nullptr;
    g_ptr_array_add(needles, nullptr);
    return (GStrv)g_ptr_array_free(g_steal_pointer(&needles), FALSE);
}

/* `after` is the text that follows `chunk`, because an entry that starts in the chunk may end there. */
static void read_chunk(GStrv needles, LogFormat format, Slice chunk, Slice after, Position position,
                       ChunkEntries *chunk_entries)
{
    Reader *reader =
        reader_new_for_statements((const char *const *)needles, &format, collect_entry, chunk_entries);

    reader_feed(reader, chunk, &position);
    while (after.start < after.end && !reader_is_idle(reader) && !chunk_entries->is_past_end) {
        const char *start = after.start;

        slice_consume_line(&after);
        reader_feed(reader, (Slice){start, after.start}, &position);
    }
    reader_flush(reader);
    reader_free(reader);
}

static void apply_entries(GArray *builders, GArray *entries)
{
    for (guint index = entries->len; index-- > 0;) {
        StatementEntry *statement_entry = &g_array_index(entries, StatementEntry, index);

        for (guint i = 0; i < builders->len; i++) {
            if (get_builder(builders, i)->transaction->pid == statement_entry->pid)
                transaction_builder_add(get_builder(builders, i), statement_entry);
        }
        statement_entry_clear(statement_entry);
    }
}

GPtrArray *backward_scan_find_transactions(BackwardScan *backward_scan, const LogFormat *format,
                                           const Position *position, GArray *builders)
{
    GPtrArray *transactions = g_ptr_array_new_with_free_func((GDestroyNotify)transaction_free);
    guint64 *cost = &backward_scan->costs[backward_scan->is_first_in_group];
    Position start = *position;
    Slice after = slice_from_string("");

    *cost += INCIDENT_COST;
    for (size_t length = FIRST_CHUNK_SIZE;; length = MIN(2 * length, MAX_CHUNK_SIZE)) {
        g_auto(GStrv) needles = list_pid_needles(builders);
        Slice chunk = ring_buffer_get_lines_before(backward_scan->ring, start.offset, length);

        if (!needles || !slice_length(chunk))
            break;

        g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(StatementEntry));
        ChunkEntries chunk_entries = {builders, entries, start.offset, false, cost};
        start.offset -= slice_length(chunk);
        start.line -= prefilter_count_byte(chunk, '\n');
        *cost += slice_length(chunk);
        read_chunk(needles, *format, chunk, after, start, &chunk_entries);
        apply_entries(builders, entries);
        after = chunk;
    }
    for (guint i = 0; i < builders->len; i++) {
        Transaction *transaction = transaction_builder_finish(get_builder(builders, i));

        if (transaction)
            g_ptr_array_add(transactions, transaction);
    }
    return transactions;
}
