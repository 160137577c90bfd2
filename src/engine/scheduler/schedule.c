#include "engine/scheduler/schedule.h"

#include "base/error.h"
#include "base/text.h"

#define PERMUTATION_PREFIX "permutation="
#define TICK_PREFIX "tick="
#define RANDOM_PREFIX "random="
#define RANDOM_SEED_PREFIX "random-seed="
#define HASH_SEED_PREFIX "hash-seed="
#define PERIOD_PREFIX "new-"
#define EQUAL_TIMES_ITEM "tick=0"
#define HINT "a schedule names the actor of each step, as in ana:2,bo,ana; check prints one with each finding"

constexpr guint MAX_MOVES = 100'000;
constexpr int MAX_HASH_SEED = 1000;
constexpr gint64 MAX_PERIOD_OFFSET_MS = 366 * G_TIME_SPAN_DAY / G_TIME_SPAN_MILLISECOND;
constexpr int MAX_SHOWN_COLUMNS = 60;

static const char *const point_names[POINT_KIND_COUNT] = {[POINT_LOCK] = "lock",
                                                          [POINT_TABLE] = "table",
                                                          [POINT_ROW] = "row",
                                                          [POINT_KEY] = "key",
                                                          [POINT_QUERY] = "query",
                                                          [POINT_VALUE] = "value",
                                                          [POINT_AFTER] = "after",
                                                          [POINT_ROUTINE] = "statement",
                                                          [POINT_COMMIT] = "commit",
                                                          [POINT_RELEASE] = "release",
                                                          [POINT_TRANSACTION] = "transaction",
                                                          [POINT_WAIT] = "wait"};

static const char *const random_mode_names[RANDOM_MODE_COUNT] = {"independent", "close", "opposite",
                                                                 "low",         "high",  "equal"};

const char *get_period_name(Period period)
{
    static const char *const names[PERIOD_COUNT] = {
        [PERIOD_SECOND] = "second", "minute", "hour", "day", "week", "month", "year", "deadline"};

    g_assert(period >= PERIOD_SECOND && period < PERIOD_COUNT);
    return names[period];
}

/* The groups of the pattern in parse_item(). */
enum {
    GROUP_ACTOR = 1,
    GROUP_COUNT,
    GROUP_POINT,
    GROUP_OCCURRENCE,
    GROUP_VARIANT
};

void schedule_clear(Schedule *schedule)
{
    g_clear_pointer(&schedule->moves, g_array_unref);
}

static int get_group_number(const GMatchInfo *match, int group, int default_value)
{
    g_autofree char *digits = g_match_info_fetch(match, group);

    return digits && *digits ? (int)g_ascii_strtoll(digits, nullptr, 10) : default_value;
}

static bool parse_stop(const GMatchInfo *match, PausePoint *stop)
{
    g_autofree char *name = g_match_info_fetch(match, GROUP_POINT);

    *stop = (PausePoint){POINT_NONE, get_group_number(match, GROUP_OCCURRENCE, 0)};
    if (!name || !*name)
        return true;
    for (PointKind kind = POINT_NONE + 1; kind < POINT_KIND_COUNT; kind++)
        stop->kind = strcmp(name, point_names[kind]) == 0 ? kind : stop->kind;
    if (strcmp(name, "r") == 0 || strcmp(name, "c") == 0)
        stop->kind = POINT_UNRESOLVED;
    return stop->kind != POINT_NONE && (stop->occurrence == 0) == (stop->kind == POINT_WAIT);
}

static bool parse_item(const char *item, const Scenario *scenario, GArray *moves, GError **error)
{
    g_autoptr(GRegex) pattern = g_regex_new(
        "^([^:@/]+)(?::(\\d{1,5}))?(?:@([a-z]+)(\\d{0,9}))?(?:/(\\d{1,2}))?$", G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    g_autofree char *shown_item = text_to_single_line(item, MAX_SHOWN_COLUMNS);
    Move move = {};

    if (!g_regex_match(pattern, item, 0, &match) || !parse_stop(match, &move.stop))
        return error_set(error, TANGLE_ERROR_INPUT, HINT, "--schedule: cannot read \"%s\"", shown_item);

    g_autofree char *escaped_name = g_match_info_fetch(match, GROUP_ACTOR);
    g_autofree char *name = g_uri_unescape_string(escaped_name, nullptr);

    move.variant = get_group_number(match, GROUP_VARIANT, 0);
    while (move.actor < scenario->actors->len &&
           g_strcmp0(name, scenario_get_actor_name(scenario, move.actor)) != 0)
        move.actor++;
    if (move.actor == scenario->actors->len)
        return error_set(error, TANGLE_ERROR_INPUT, HINT, "--schedule: the scenario has no actor \"%s\"",
                         shown_item);
    for (int remaining = get_group_number(match, GROUP_COUNT, 1); remaining > 1; remaining--)
        g_array_append_vals(moves, &(Move){.actor = move.actor}, 1);
    g_array_append_val(moves, move);
    return moves->len <= MAX_MOVES ||
           error_set(error, TANGLE_ERROR_INPUT, HINT, "--schedule has over %u steps", MAX_MOVES);
}

/* `position` is the text after "KIND=", as in "ana:3". */
static bool parse_fault(FaultKind kind, const char *position, const Scenario *scenario, FaultSet *faults,
                        GError **error)
{
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(Move));
    g_autofree char *shown_position = text_to_single_line(position, MAX_SHOWN_COLUMNS);

    if (!g_regex_match_simple(kind == FAULT_ROLLBACK ? "^[^:@/]+:[1-9]\\d{0,3}(@commit\\d+)?$"
                                                     : "^[^:@/]+:[1-9]\\d{0,3}$",
                              position, G_REGEX_RAW, 0))
        return error_set(error, TANGLE_ERROR_INPUT,
                         "name an actor and one of its steps, as in disconnect=ana:3",
                         "--schedule: cannot read the position \"%s\" of a fault", shown_position);
    if (faults->count == MAX_FAULTS)
        return error_set(error, TANGLE_ERROR_INPUT, HINT, "--schedule has over %d faults", MAX_FAULTS);
    if (!parse_item(position, scenario, moves, error))
        return false;

    Move move = g_array_index(moves, Move, moves->len - 1);

    fault_set_add(faults, (Fault){kind, move.actor, moves->len, move.stop.occurrence});
    return true;
}

static bool parse_permutation(const char *digits, const Scenario *scenario, int *permutation, GError **error)
{
    guint permutation_count = scenario->permutations->len;
    guint64 number = 0;

    if (permutation_count == 0 ||
        !g_ascii_string_to_unsigned(digits, 10, 1, permutation_count, &number, nullptr))
        return error_set(error, TANGLE_ERROR_INPUT, "they are counted from 1",
                         "--schedule: the scenario lists %u permutation%s", permutation_count,
                         text_get_plural_suffix(permutation_count));
    *permutation = (int)number - 1;
    return true;
}

static bool parse_tick(const char *digits, int *tick_ms, GError **error)
{
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(digits, 10, 1, MAX_TICK_MS, &number, nullptr))
        return error_set(error, TANGLE_ERROR_INPUT, HINT,
                         "--schedule: " TICK_PREFIX " takes 0 to %d milliseconds", MAX_TICK_MS);
    *tick_ms = (int)number;
    return true;
}

static bool parse_hash_seed(const char *digits, int *seed, GError **error)
{
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(digits, 10, 0, MAX_HASH_SEED, &number, nullptr))
        return error_set(error, TANGLE_ERROR_INPUT, HINT, "--schedule: " HASH_SEED_PREFIX " takes 0 to %d",
                         MAX_HASH_SEED);
    *seed = (int)number;
    return true;
}

static bool parse_random_mode(const char *name, RandomMode *mode, GError **error)
{
    for (*mode = RANDOM_INDEPENDENT; *mode < RANDOM_MODE_COUNT; (*mode)++) {
        if (strcmp(name, random_mode_names[*mode]) == 0)
            return true;
    }
    return error_set(error, TANGLE_ERROR_INPUT, HINT,
                     "--schedule: " RANDOM_PREFIX " takes independent, close, opposite, low, high or equal");
}

/* `text` is an actor and its seed, as in "ana:17". */
static bool parse_random_seed(const char *text, const Scenario *scenario, RandomSeeds *seeds, GError **error)
{
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(Move));
    g_auto(GStrv) parts = g_strsplit(text, ":", 2);
    guint64 seed = 0;

    static_assert(G_N_ELEMENTS(seeds->by_actor) == MAX_ACTORS);
    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXUINT32, &seed, nullptr))
        return error_set(error, TANGLE_ERROR_INPUT, HINT,
                         "--schedule: " RANDOM_SEED_PREFIX
                         " takes an actor and a seed from 1 to %u, as in ana:17",
                         G_MAXUINT32);
    if (!parse_item(parts[0], scenario, moves, error))
        return false;
    seeds->by_actor[g_array_index(moves, Move, 0).actor] = seed;
    return true;
}

/* `name` and `position` are the parts of an item such as "new-day=ana:2" or "new-day+3600000=ana:2". */
static bool parse_rollover(const char *name, const char *position, const Scenario *scenario,
                           ClockRollover *rollover, GError **error)
{
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(Move));
    g_auto(GStrv) parts = g_strsplit(name + strlen(PERIOD_PREFIX), "+", 2);
    Period period = PERIOD_SECOND;
    gint64 offset_ms = 0;

    while (period < PERIOD_COUNT && g_strcmp0(parts[0], get_period_name(period)) != 0)
        period++;
    if (period == PERIOD_COUNT ||
        (parts[1] && !g_ascii_string_to_signed(parts[1], 10, 0, MAX_PERIOD_OFFSET_MS, &offset_ms, nullptr)))
        return error_set(
            error, TANGLE_ERROR_INPUT, HINT,
            "--schedule: " PERIOD_PREFIX
            " takes second, minute, hour, day, week, month, year or deadline, as in new-day=ana:2");
    if (!parse_item(position, scenario, moves, error))
        return false;
    *rollover = (ClockRollover){period, g_array_index(moves, Move, 0).actor, moves->len, offset_ms};
    return true;
}

bool schedule_parse(const char *text, const Scenario *scenario, Schedule *schedule, GError **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    bool is_valid = true;

    *schedule = (Schedule){g_array_new(FALSE, FALSE, sizeof(Move)), .permutation = -1};
    for (int i = 0; is_valid && items[i]; i++) {
        const char *item = g_strstrip(items[i]);
        g_auto(GStrv) parts = g_strsplit(item, "=", 2);
        FaultKind kind = g_strv_length(parts) == 2 ? fault_kind_parse(parts[0]) : FAULT_NONE;

        if (kind != FAULT_NONE)
            is_valid = parse_fault(kind, parts[1], scenario, &schedule->faults, error);
        else if (g_str_has_prefix(item, PERIOD_PREFIX) && parts[1])
            is_valid = parse_rollover(parts[0], parts[1], scenario, &schedule->values.rollover, error);
        else if (strcmp(item, EQUAL_TIMES_ITEM) == 0)
            schedule->values.rollover.period = PERIOD_MILLISECOND;
        else if (g_str_has_prefix(item, TICK_PREFIX))
            is_valid = parse_tick(parts[1], &schedule->values.tick_ms, error);
        else if (g_str_has_prefix(item, RANDOM_PREFIX))
            is_valid = parse_random_mode(parts[1], &schedule->values.random_mode, error);
        else if (g_str_has_prefix(item, RANDOM_SEED_PREFIX))
            is_valid = parse_random_seed(parts[1], scenario, &schedule->values.random_seeds, error);
        else if (g_str_has_prefix(item, HASH_SEED_PREFIX))
            is_valid = parse_hash_seed(parts[1], &schedule->values.hash_seed, error);
        else if (i == 0 && g_str_has_prefix(item, PERMUTATION_PREFIX))
            is_valid = parse_permutation(parts[1], scenario, &schedule->permutation, error);
        else if (schedule->permutation >= 0)
            is_valid =
                error_set(error, TANGLE_ERROR_INPUT, HINT, "--schedule: only faults can follow %s", items[0]);
        else
            is_valid = parse_item(item, scenario, schedule->moves, error);
    }
    return is_valid;
}

static char *format_moves(const Schedule *schedule, const Scenario *scenario)
{
    if (schedule->permutation >= 0)
        return g_strdup_printf(PERMUTATION_PREFIX "%d", schedule->permutation + 1);

    const Move *moves = (const Move *)(void *)schedule->moves->data;
    GString *text = g_string_new(nullptr);

    for (guint i = 0, count = 1; i < schedule->moves->len; i++, count++) {
        PausePoint stop = moves[i].stop;

        if (i + 1 < schedule->moves->len && moves[i + 1].actor == moves[i].actor && !stop.kind &&
            !moves[i].variant)
            continue;
        g_string_append_uri_escaped(g_string_append(text, text->len ? "," : ""),
                                    scenario_get_actor_name(scenario, moves[i].actor), nullptr, TRUE);
        if (count > 1)
            g_string_append_printf(text, ":%u", count);
        if (stop.kind)
            g_string_append_printf(text, "@%s%.0u",
                                   stop.kind == POINT_UNRESOLVED ? "r" : point_names[stop.kind],
                                   stop.occurrence);
        if (moves[i].variant)
            g_string_append_printf(text, "/%d", moves[i].variant);
        count = 0;
    }
    return g_string_free(text, FALSE);
}

/* Appends the value of an item such as "new-day=ana:2". */
static void append_actor_and_number(GString *text, const Scenario *scenario, int actor, guint number)
{
    g_string_append_uri_escaped(text, scenario_get_actor_name(scenario, actor), nullptr, TRUE);
    g_string_append_printf(text, ":%u", number);
}

char *schedule_format(const Schedule *schedule, const Scenario *scenario)
{
    g_autofree char *moves = format_moves(schedule, scenario);
    g_autofree char *faults = fault_set_format(&schedule->faults, scenario);
    GString *text = g_string_new(moves);
    ClockRollover rollover = schedule->values.rollover;

    g_string_append_printf(text, "%s%s", *moves && *faults ? "," : "", faults);
    if (schedule->values.tick_ms > 0)
        g_string_append_printf(text, "," TICK_PREFIX "%d", schedule->values.tick_ms);
    if (rollover.period == PERIOD_MILLISECOND) {
        g_string_append(text, "," EQUAL_TIMES_ITEM);
    } else if (rollover.period) {
        g_string_append_printf(text, "," PERIOD_PREFIX "%s%s%.0" G_GINT64_FORMAT "=",
                               get_period_name(rollover.period), rollover.offset_ms ? "+" : "",
                               rollover.offset_ms);
        append_actor_and_number(text, scenario, rollover.actor, rollover.tick_number);
    }
    if (schedule->values.random_mode != RANDOM_INDEPENDENT)
        g_string_append_printf(text, "," RANDOM_PREFIX "%s", random_mode_names[schedule->values.random_mode]);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (schedule->values.random_seeds.by_actor[actor] > 0)
            append_actor_and_number(g_string_append(text, "," RANDOM_SEED_PREFIX), scenario, actor,
                                    schedule->values.random_seeds.by_actor[actor]);
    }
    if (schedule->values.hash_seed > 0)
        g_string_append_printf(text, "," HASH_SEED_PREFIX "%d", schedule->values.hash_seed);
    return g_string_free(text, FALSE);
}

bool schedule_has_pauses(const Schedule *schedule)
{
    for (guint i = 0; i < schedule->moves->len; i++) {
        if (g_array_index(schedule->moves, Move, i).stop.kind != POINT_NONE)
            return true;
    }
    return false;
}

static Move choose_scheduled_move(void *context, const SchedulingPoint *point)
{
    ScheduleReplayer *replayer = context;
    const GArray *executed = point->trace->moves;
    GArray *remaining = replayer->remaining_moves;
    guint8 last_actor = executed->len > 0 ? g_array_index(executed, Move, executed->len - 1).actor : 0;

    if (executed->len == 0) {
        g_array_append_vals(g_array_set_size(remaining, 0), replayer->all_moves->data,
                            replayer->all_moves->len);
        replayer->first_deferred_index = -1;
        replayer->executed_count = 0;
    }
    for (guint i = remaining->len; i-- > 0;) {
        Move move = g_array_index(remaining, Move, i);

        if (!(point->enabled & ACTOR_BIT(move.actor)))
            continue;
        if (replayer->first_deferred_index < 0 && i + 1 < remaining->len)
            replayer->first_deferred_index = replayer->executed_count;
        replayer->executed_count++;
        g_array_remove_index(remaining, i);
        return move;
    }
    return (Move){.actor = point->enabled & ACTOR_BIT(last_actor) ? last_actor
                                                                  : g_bit_nth_lsf(point->enabled, -1)};
}

/* Chooses the enabled actor whose next step comes first in the .spec file's permutation. */
static Move choose_listed_step(void *, const SchedulingPoint *point)
{
    int first = g_bit_nth_lsf(point->enabled, -1);

    for (int actor = first; actor >= 0; actor = g_bit_nth_lsf(point->enabled, actor))
        first = point->permutation_indexes[actor] < point->permutation_indexes[first] ? actor : first;
    return (Move){.actor = first};
}

RunOptions schedule_replayer_init(ScheduleReplayer *replayer, const Schedule *schedule,
                                  const Scenario *scenario)
{
    bool is_listed = schedule->permutation >= 0;

    *replayer = (ScheduleReplayer){g_array_sized_new(FALSE, FALSE, sizeof(Move), schedule->moves->len), -1, 0,
                                   nullptr};
    for (guint i = schedule->moves->len; i-- > 0;)
        g_array_append_val(replayer->remaining_moves, g_array_index(schedule->moves, Move, i));
    replayer->all_moves = g_array_copy(replayer->remaining_moves);
    return (RunOptions){.selection.permutation =
                            is_listed ? scenario->permutations->pdata[schedule->permutation] : nullptr,
                        .faults = schedule->faults,
                        .choose = is_listed ? choose_listed_step : choose_scheduled_move,
                        .context = replayer};
}

void schedule_replayer_clear(ScheduleReplayer *replayer)
{
    g_clear_pointer(&replayer->remaining_moves, g_array_unref);
    g_clear_pointer(&replayer->all_moves, g_array_unref);
}
