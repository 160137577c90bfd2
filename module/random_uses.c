/* Tracks each result of random() (a draw) through arithmetic, to the roundings and comparisons that consume
 * them.
 *
 * A number is recognized by its value, so it is tracked through variables, rows and other actors too. An
 * unrelated number with the same value only costs the controller a run. Nothing here logs or raises an error,
 * since an index may compare numbers under an LWLock. */
#include "generated_values.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

/* A conversion to numeric keeps 15 digits. */
constexpr double RELATIVE_TOLERANCE = 1e-14;

/* The pg_proc entry of random() without arguments. Its macro in fmgroids.h depends on the version. */
constexpr Oid RANDOM_FUNCTION_OID = 1598;

/* The bits of a numeric typmod, less VARHDRSZ, that hold its scale. */
constexpr int32 NUMERIC_SCALE_MASK = 0x7ff;

/* A scan compares a number with many rows. The first comparisons are kept, and the last, which may be a new
 * row. */
constexpr int MAX_TESTS_PER_SITE = 4;

typedef enum : uint8 {
    TYPE_FLOAT8,
    TYPE_FLOAT4,
    TYPE_INT4,
    TYPE_INT8,
    TYPE_NUMERIC,
    TYPE_OTHER
} NumberType;

typedef enum : uint8 {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_FLOOR,
    OPERATOR_CEILING,
    OPERATOR_ROUND,
    OPERATOR_ROUND_DIGITS,    /* the second operand is the number of digits */
    OPERATOR_TRUNCATE_DIGITS, /* likewise */
    OPERATOR_APPLY_TYPMOD,
    OPERATOR_CAST_TO_REAL,
    OPERATOR_ABSOLUTE,
    OPERATOR_DELAY,
    OPERATOR_LESS,      /* and its negation */
    OPERATOR_GREATER,   /* likewise */
    OPERATOR_EQUAL,     /* likewise */
    OPERATOR_THREE_WAY, /* only its equality counts */
} NumberOperator;

/* `right` is the type of the result if the function has one argument. */
typedef struct {
    NumberOperator kind;
    NumberType left;
    NumberType right;
} Signature;

static double read_number(Datum datum, NumberType type)
{
    switch (type) {
    case TYPE_FLOAT8:
        return DatumGetFloat8(datum);
    case TYPE_FLOAT4:
        return DatumGetFloat4(datum);
    case TYPE_INT4:
        return DatumGetInt32(datum);
    case TYPE_INT8:
        return (double)DatumGetInt64(datum);
    case TYPE_NUMERIC:
        return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, datum));
    default:
        return NAN;
    }
}

static const DerivedNumber *find_derived_number(double value)
{
    uint32 count = observer_memory->derived_count;

    for (uint32 age = 1; age <= Min(count, MAX_DERIVED_NUMBERS); age++) {
        const DerivedNumber *number = &observer_memory->derived_numbers[(count - age) % MAX_DERIVED_NUMBERS];

        if (fabs(number->value - value) <= fabs(number->value) * RELATIVE_TOLERANCE)
            return number;
    }
    return nullptr;
}

static RandomDraw *get_draw(const DerivedNumber *number)
{
    return &observer_memory->random_uses.draws[number->draw_index];
}

static void add_derived_number(DerivedNumber number)
{
    RandomDraw *draw = get_draw(&number);

    if (number.is_rounded && fabs(number.scale) > draw->value_count) {
        draw->value_count = fabs(number.scale);
        draw->rounded_value = number.value;
    }
    if (isfinite(number.value) && number.scale != 0 && number.outer_scale != 0 &&
        (!number.is_rounded || fabs(number.scale) > MAX_ENUMERATED_VALUE_COUNT))
        observer_memory->derived_numbers[observer_memory->derived_count++ % MAX_DERIVED_NUMBERS] = number;
}

void track_random_draw(uint64 key, double fraction, double minimum, double integer_count)
{
    RandomUses *uses = &observer_memory->random_uses;

    /* Only the runs without a RandomMode, of SQL actors, are examined. A polling loop only repeats its
     * earlier draws. */
    if (observer_memory->random_mode != RANDOM_INDEPENDENT || observer_memory->replayed_count > 0 ||
        has_option(OBSERVE_REAL_CLOCK) || polling_is_active() || uses->draw_count++ >= MAX_RANDOM_DRAWS)
        return;
    uses->draws[uses->draw_count - 1] =
        (RandomDraw){key, fraction, .actor = observer_slot->actor, .has_single_use = integer_count > 0};
    add_derived_number(
        (DerivedNumber){.value = integer_count > 0 ? minimum + floor(fraction * integer_count) : fraction,
                        .scale = Max(integer_count, 1),
                        .outer_scale = 1,
                        .outer_offset = minimum,
                        .draw_index = uses->draw_count - 1,
                        .is_rounded = integer_count > 0});
}

static void add_linear_result(DerivedNumber number, double factor, double addend)
{
    double *scale = number.is_rounded ? &number.outer_scale : &number.scale;
    double *offset = number.is_rounded ? &number.outer_offset : &number.offset;

    number.value = number.value * factor + addend;
    *scale *= factor;
    *offset = *offset * factor + addend;
    add_derived_number(number);
}

/* Up to a constant, the result is the floor of the number plus `shift`. */
static void add_rounded_result(DerivedNumber number, double shift, double result)
{
    if (number.is_rounded)
        return;
    number.is_rounded = true;
    number.offset += shift;
    number.outer_offset = result - floor(number.value + shift);
    number.value = result;
    add_derived_number(number);
}

/* Like add_rounded_result(), for a `result` with `digit_count` decimal digits. */
static void add_decimal_result(DerivedNumber number, double digit_count, double shift, Datum result)
{
    double factor = pow(10, digit_count);

    if (number.is_rounded)
        return;
    number.is_rounded = true;
    number.scale *= factor;
    number.offset = number.offset * factor + shift;
    number.outer_scale = 1 / factor;
    number.outer_offset = read_number(result, TYPE_NUMERIC) - floor(number.value * factor + shift) / factor;
    number.value = read_number(result, TYPE_NUMERIC);
    add_derived_number(number);
}

static bool calls_random(Node *node, void *context)
{
    return node && ((IsA(node, FuncExpr) && ((const FuncExpr *)node)->funcid == RANDOM_FUNCTION_OID) ||
                    expression_tree_walker(node, (void *)calls_random, context));
}

/* A draw that is stored in a variable or a column may have further uses, which are not tracked. */
static void note_single_use(FunctionCallInfo fcinfo, int index, const DerivedNumber *number)
{
    const Node *call = fcinfo->flinfo ? fcinfo->flinfo->fn_expr : nullptr;
    const List *arguments = call && IsA(call, OpExpr)     ? ((const OpExpr *)call)->args
                            : call && IsA(call, FuncExpr) ? ((const FuncExpr *)call)->args
                                                          : NIL;

    if (index < list_length(arguments) && calls_random(list_nth(arguments, index), nullptr))
        get_draw(number)->has_single_use = true;
}

/* The call's position in its query, and a constant operand, distinguish the comparisons of one statement. */
static uint64 hash_site(FunctionCallInfo fcinfo, int other_index, double other)
{
    Node *call = fcinfo->flinfo ? fcinfo->flinfo->fn_expr : nullptr;
    uint64 site = observer_slot->step_options & STEP_IS_INVARIANT ? 0 : observer_slot->statement_id;
    const List *arguments = call && IsA(call, OpExpr) ? ((const OpExpr *)call)->args : NIL;
    uint64 bits = 0;

    if (list_length(arguments) == 2 && IsA(list_nth(arguments, other_index), Const) &&
        !find_derived_number(other))
        memcpy(&bits, &other, sizeof bits);
    site = observer_hash(site, fcinfo->flinfo ? fcinfo->flinfo->fn_oid : InvalidOid);
    return observer_hash(observer_hash(site, arguments ? ((const OpExpr *)call)->location : -1), bits);
}

static void add_random_test(RandomTest test)
{
    RandomUses *uses = &observer_memory->random_uses;
    uint32 index = uses->test_count;

    for (uint32 i = 0, site_count = 0; i < uses->test_count; i++) {
        const RandomTest *other = &uses->tests[i];

        if (other->site != test.site || other->result != test.result)
            continue;
        if (other->draw_index == test.draw_index && other->start == test.start && other->end == test.end)
            return;
        index = ++site_count == MAX_TESTS_PER_SITE ? i : index;
    }
    if (index == MAX_RANDOM_TESTS) {
        uses->has_untracked_numbers = true;
        return;
    }
    uses->tests[index] = test;
    uses->test_count += index == uses->test_count;
}

/* `kind` has `number` as its left operand. */
static void add_comparison(const DerivedNumber *number, NumberOperator kind, double other, RandomTest test)
{
    /* These bound scale * fraction + offset. */
    double start = number->is_absolute ? -other : -INFINITY;
    double end = other;

    get_draw(number)->is_compared = true;
    if (number->is_rounded) {
        double target = (other - number->outer_offset) / number->outer_scale;

        target = fabs(target - rint(target)) < 1e-6 ? rint(target) : target;
        start = kind >= OPERATOR_EQUAL ? ceil(target) : -INFINITY;
        end = kind < OPERATOR_EQUAL && (kind == OPERATOR_LESS) == (number->outer_scale > 0)
                  ? ceil(target)
                  : floor(target) + 1;
    } else if (kind >= OPERATOR_EQUAL) {
        return;
    }
    start = (start - number->offset) / number->scale;
    end = (end - number->offset) / number->scale;
    test.start = fmax(fmin(start, end), 0);
    test.end = fmin(fmax(start, end), 1);
    test.draw_index = number->draw_index;
    if (isfinite(other) && test.start < test.end && test.end - test.start < 1)
        add_random_test(test);
}

/* `number` is the operand at `index`, and `other` is the other one. */
static void track_operand(FunctionCallInfo fcinfo, Signature signature, int index, DerivedNumber number,
                          double other, Datum result)
{
    NumberOperator kind = signature.kind;

    if (number.is_absolute && kind < OPERATOR_DELAY)
        return;
    if ((kind >= OPERATOR_FLOOR && kind <= OPERATOR_APPLY_TYPMOD) || kind > OPERATOR_DELAY)
        note_single_use(fcinfo, index, &number);
    switch (kind) {
    case OPERATOR_ADD:
        add_linear_result(number, 1, other);
        break;
    case OPERATOR_SUBTRACT:
        add_linear_result(number, index == 0 ? 1 : -1, index == 0 ? -other : other);
        break;
    case OPERATOR_MULTIPLY:
        add_linear_result(number, other, 0);
        break;
    case OPERATOR_DIVIDE:
        if (index == 0)
            add_linear_result(number, 1 / other, 0);
        break;
    case OPERATOR_MODULO:
        break;
    case OPERATOR_FLOOR:
    case OPERATOR_CEILING:
    case OPERATOR_ROUND:
        add_rounded_result(number, kind == OPERATOR_ROUND ? 0.5 : 0, read_number(result, signature.right));
        break;
    case OPERATOR_ROUND_DIGITS:
    case OPERATOR_TRUNCATE_DIGITS:
        if (index == 0)
            add_decimal_result(number, other, kind == OPERATOR_ROUND_DIGITS ? 0.5 : 0, result);
        break;
    case OPERATOR_APPLY_TYPMOD:
        if (index == 0 && other >= VARHDRSZ)
            add_decimal_result(number, ((int32)other - VARHDRSZ) & NUMERIC_SCALE_MASK, 0.5, result);
        break;
    case OPERATOR_CAST_TO_REAL:
    case OPERATOR_ABSOLUTE:
        number.is_absolute = kind == OPERATOR_ABSOLUTE;
        number.value = read_number(result, signature.right);
        if (!number.is_rounded)
            add_derived_number(number);
        break;
    case OPERATOR_DELAY:
        get_draw(&number)->is_delay = true;
        break;
    default:
        if (index == 1 && kind < OPERATOR_EQUAL)
            kind = kind == OPERATOR_LESS ? OPERATOR_GREATER : OPERATOR_LESS;
        add_comparison(&number, kind, other,
                       (RandomTest){.site = hash_site(fcinfo, 1 - index, other),
                                    .result = kind == OPERATOR_THREE_WAY ? DatumGetInt32(result) == 0
                                                                         : DatumGetBool(result)});
    }
}

static Datum call_and_track_operands(FunctionCallInfo fcinfo, PGFunction original, Signature signature)
{
    RandomUses *uses = &observer_memory->random_uses;
    Datum result = original(fcinfo);

    if ((signature.kind == OPERATOR_LESS || signature.kind == OPERATOR_GREATER) &&
        has_time_of_day_number(fcinfo))
        log_number_cutoff(read_number(PG_GETARG_DATUM(0), signature.left),
                          read_number(PG_GETARG_DATUM(1), signature.right));
    if (uses->draw_count == 0 && !(uses->has_untracked_numbers && signature.kind == OPERATOR_MODULO))
        return result;

    double operands[] = {read_number(PG_GETARG_DATUM(0), signature.left),
                         PG_NARGS() > 1 ? read_number(PG_GETARG_DATUM(1), signature.right) : NAN};
    /* Both are found first, since a result may equal an operand. */
    const DerivedNumber *numbers[] = {find_derived_number(operands[0]), find_derived_number(operands[1])};

    if (signature.kind == OPERATOR_MODULO && (numbers[0] || uses->has_untracked_numbers))
        uses->max_modulus = (uint32)fmin(fmax(uses->max_modulus, fabs(operands[1])), PG_UINT32_MAX);
    for (int i = 0; i < 2; i++) {
        if (numbers[i])
            track_operand(fcinfo, signature, i, *numbers[i], operands[1 - i], result);
    }
    return result;
}

#define COMPARISONS(X, prefix, left, right)                                                                  \
    X(prefix##lt, LESS, left, right)                                                                         \
    X(prefix##ge, LESS, left, right)                                                                         \
    X(prefix##gt, GREATER, left, right)                                                                      \
    X(prefix##le, GREATER, left, right)                                                                      \
    X(prefix##eq, EQUAL, left, right)                                                                        \
    X(prefix##ne, EQUAL, left, right)

#define OPERATORS(X, prefix, left, right)                                                                    \
    COMPARISONS(X, prefix, left, right)                                                                      \
    X(bt##prefix##cmp, THREE_WAY, left, right)                                                               \
    X(prefix##pl, ADD, left, right)                                                                          \
    X(prefix##mi, SUBTRACT, left, right)                                                                     \
    X(prefix##mul, MULTIPLY, left, right)

#define NUMBER_BUILTINS(X)                                                                                   \
    OPERATORS(X, float8, FLOAT8, FLOAT8)                                                                     \
    OPERATORS(X, float84, FLOAT8, FLOAT4)                                                                    \
    OPERATORS(X, float48, FLOAT4, FLOAT8)                                                                    \
    OPERATORS(X, int4, INT4, INT4)                                                                           \
    OPERATORS(X, int8, INT8, INT8)                                                                           \
    OPERATORS(X, int48, INT4, INT8)                                                                          \
    OPERATORS(X, int84, INT8, INT4)                                                                          \
    COMPARISONS(X, float4, FLOAT4, FLOAT4)                                                                   \
    COMPARISONS(X, numeric_, NUMERIC, NUMERIC)                                                               \
    X(numeric_cmp, THREE_WAY, NUMERIC, NUMERIC)                                                              \
    X(numeric_add, ADD, NUMERIC, NUMERIC)                                                                    \
    X(numeric_sub, SUBTRACT, NUMERIC, NUMERIC)                                                               \
    X(numeric_mul, MULTIPLY, NUMERIC, NUMERIC)                                                               \
    X(numeric_div, DIVIDE, NUMERIC, NUMERIC)                                                                 \
    X(float8div, DIVIDE, FLOAT8, FLOAT8)                                                                     \
    X(int4mod, MODULO, INT4, INT4)                                                                           \
    X(int8mod, MODULO, INT8, INT8)                                                                           \
    X(dfloor, FLOOR, FLOAT8, FLOAT8)                                                                         \
    X(dtrunc, FLOOR, FLOAT8, FLOAT8)                                                                         \
    X(dceil, CEILING, FLOAT8, FLOAT8)                                                                        \
    X(dround, ROUND, FLOAT8, FLOAT8)                                                                         \
    X(dtoi4, ROUND, FLOAT8, INT4)                                                                            \
    X(dtoi8, ROUND, FLOAT8, INT8)                                                                            \
    X(numeric_floor, FLOOR, NUMERIC, NUMERIC)                                                                \
    X(numeric_ceil, CEILING, NUMERIC, NUMERIC)                                                               \
    X(numeric_int4, ROUND, NUMERIC, INT4)                                                                    \
    X(numeric_int8, ROUND, NUMERIC, INT8)                                                                    \
    X(numeric_round, ROUND_DIGITS, NUMERIC, INT4)                                                            \
    X(numeric_trunc, TRUNCATE_DIGITS, NUMERIC, INT4)                                                         \
    X(numeric, APPLY_TYPMOD, NUMERIC, INT4)                                                                  \
    X(dtof, CAST_TO_REAL, FLOAT8, FLOAT4)                                                                    \
    X(float8abs, ABSOLUTE, FLOAT8, FLOAT8)                                                                   \
    X(numeric_abs, ABSOLUTE, NUMERIC, NUMERIC)                                                               \
    X(mul_d_interval, DELAY, FLOAT8, OTHER)                                                                  \
    X(interval_mul, DELAY, OTHER, FLOAT8)                                                                    \
    X(pg_sleep, DELAY, FLOAT8, OTHER)

#define DEFINE_NUMBER_REPLACEMENT(name, kind, left, right)                                                   \
    static Datum track_##name(FunctionCallInfo fcinfo, PGFunction original)                                  \
    {                                                                                                        \
        return call_and_track_operands(fcinfo, original,                                                     \
                                       (Signature){OPERATOR_##kind, TYPE_##left, TYPE_##right});             \
    }                                                                                                        \
    DEFINE_REPLACEMENT(name, track_##name)
#define LIST_NUMBER_REPLACEMENT(name, kind, left, right) LIST_REPLACEMENT(name, track_##name)

NUMBER_BUILTINS(DEFINE_NUMBER_REPLACEMENT)

void random_uses_init(void)
{
    static const BuiltinPatch patches[] = {NUMBER_BUILTINS(LIST_NUMBER_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
