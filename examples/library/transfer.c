/* Moves money between two accounts. Both rows are locked first, in key order, so opposite transfers cannot
 * deadlock, and READ COMMITTED is enough. */
#include "example.h"

typedef struct {
    const char *from, *to, *amount;
} Transfer;

static PgtangleDecision transfer_money(PgtangleTx *tx, void *data)
{
    static const PgtangleTable accounts = {.name = "accounts", .key = {"id"}};
    const Transfer *request = data;

    if (pgtangle_lock_rows(tx, &accounts, PGTANGLE_FOR_NO_KEY_UPDATE,
                           PGTANGLE_VALUES(request->from, request->to)) != 2)
        return commit_with_message(tx, "refused: a transfer needs two accounts");
    if (pgtangle_exec(tx,
                      "UPDATE accounts SET balance = balance - $2 WHERE id = $1 AND $2 BETWEEN 1 AND balance",
                      PGTANGLE_VALUES(request->from, request->amount)) != 1)
        return commit_with_message(tx, "refused: the amount is not covered");
    pgtangle_exec(tx, "UPDATE accounts SET balance = balance + $2 WHERE id = $1",
                  PGTANGLE_VALUES(request->to, request->amount));
    return commit_with_message(tx, "transferred");
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return print_usage("transfer FROM TO AMOUNT");
    return run_example(&(PgtangleOptions){.isolation = PGTANGLE_READ_COMMITTED}, transfer_money,
                       &(Transfer){argv[1], argv[2], argv[3]});
}
