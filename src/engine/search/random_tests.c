#include "engine/search/random_tests.h"

#include "base/hash.h"

/* A result with a lower probability is treated as impossible, like a collision of two random tokens. */
constexpr double MIN_PROBABILITY = 0x1p-22;

/* SEED_COUNT_FACTOR / probability seeds are tried. The probability that none of them matches is 2e-9. */
constexpr double SEED_COUNT_FACTOR = 20;

constexpr guint MAX_CONSTRAINT_COUNT = 8;

/* A draw's fraction must be inside [start, end), or outside. */
typedef struct {
    guint64 key;
    double start;
    double end;
    bool is_inside;
} Constraint;

static const RandomDraw *get_draw(const RandomUses *uses, guint test_index)
{
    return &uses->draws[uses->tests[test_index].draw_index];
}

guint64 random_test_hash_context(const RandomUses *uses, guint index)
{
    guint64 site = hash_mix(uses->tests[index].site, get_draw(uses, index)->actor);

    for (guint i = index; i-- > 0;) {
        if (get_draw(uses, i)->actor == get_draw(uses, index)->actor &&
            uses->tests[i].site != uses->tests[index].site)
            return hash_mix(hash_mix(site, uses->tests[i].site), uses->tests[i].result);
    }
    return site;
}

static bool is_satisfied(const Constraint *constraint, double fraction)
{
    return (constraint->start <= fraction && fraction < constraint->end) == constraint->is_inside;
}

/* Returns the constraint that gives the test at `index` the result that it had. */
static Constraint make_constraint(const RandomUses *uses, guint index)
{
    Constraint constraint = {get_draw(uses, index)->key, uses->tests[index].start, uses->tests[index].end,
                             true};

    constraint.is_inside = is_satisfied(&constraint, get_draw(uses, index)->fraction);
    return constraint;
}

/* Returns the probability that a draw satisfies all the constraints that have `key`. */
static double compute_draw_probability(const Constraint *constraints, guint count, guint64 key)
{
    double probability = 0;

    for (double start = 0; start < 1;) {
        double end = 1;
        bool is_allowed = true;

        for (const Constraint *constraint = constraints; constraint < constraints + count; constraint++) {
            if (constraint->key != key)
                continue;
            is_allowed &= is_satisfied(constraint, start);
            end = MIN(end, constraint->start > start ? constraint->start
                           : constraint->end > start ? constraint->end
                                                     : 1);
        }
        probability += is_allowed ? end - start : 0;
        start = end;
    }
    return probability;
}

static double compute_joint_probability(const Constraint *constraints, guint count)
{
    double probability = 1;

    for (guint i = 0; i < count; i++) {
        guint first = 0;

        while (constraints[first].key != constraints[i].key)
            first++;
        probability *= first == i ? compute_draw_probability(constraints, count, constraints[i].key) : 1;
    }
    return probability;
}

guint32 random_test_find_reversing_seed(const RandomUses *uses, guint index)
{
    Constraint constraints[MAX_CONSTRAINT_COUNT] = {make_constraint(uses, index)};
    guint count = 1;

    constraints[0].is_inside = !constraints[0].is_inside;
    /* An earlier test that rules out the reversal is dropped: the two need not be nested. */
    for (guint i = index; i-- > 0 && count < MAX_CONSTRAINT_COUNT;) {
        constraints[count] = make_constraint(uses, i);
        count += get_draw(uses, i)->actor == get_draw(uses, index)->actor &&
                 compute_joint_probability(constraints, count + 1) >= MIN_PROBABILITY;
    }

    double probability = compute_joint_probability(constraints, count);
    guint32 seed_count = probability < MIN_PROBABILITY ? 0 : (guint32)(SEED_COUNT_FACTOR / probability);

    for (guint32 seed = STRATIFIED_SEED_LIMIT; seed < STRATIFIED_SEED_LIMIT + seed_count; seed++) {
        guint i = 0;

        while (i < count && is_satisfied(&constraints[i], observer_get_fraction(observer_get_random_bits(
                                                              constraints[i].key, seed))))
            i++;
        if (i == count)
            return seed;
    }
    return 0;
}
