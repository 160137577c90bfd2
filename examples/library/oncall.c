/* A doctor leaves the shift if another stays. Two doctors update different rows, so no row lock prevents
 * this write skew. SERIALIZABLE detects it, and the retry reads the shifts again. */
#include "example.h"

static PgtangleDecision leave_shift(PgtangleTx *tx, void *doctor)
{
    if (!is_true(pgtangle_query(tx, "SELECT EXISTS (SELECT FROM shifts WHERE on_call AND doctor <> $1)",
                                PGTANGLE_VALUES(doctor))))
        return commit_with_message(tx, "refused: nobody else is on call");
    if (pgtangle_exec(tx, "UPDATE shifts SET on_call = false WHERE doctor = $1 AND on_call",
                      PGTANGLE_VALUES(doctor)) != 1)
        return commit_with_message(tx, "refused: not on call");
    return commit_with_message(tx, "left");
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return print_usage("oncall DOCTOR");
    return run_example(&(PgtangleOptions){.isolation = PGTANGLE_SERIALIZABLE}, leave_shift, argv[1]);
}
