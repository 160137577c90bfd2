/* A payment that reaches a provider once, however often it is requested or retried.
 *
 * "pay" makes no external call: it writes the debit and an outbox row in one transaction, under the client's
 * idempotency key. Running it again is harmless, also after an unknown outcome. "send" sends an outbox row to
 * the provider and only then deletes it. It may do so twice, and the key lets the provider discard the
 * duplicate.
 */
#include <string.h>

#include "example.h"

typedef struct {
    const char *key, *account, *amount;
} Payment;

static PgtangleDecision record_payment(PgtangleTx *tx, void *data)
{
    static const PgtangleTable accounts = {.name = "accounts", .key = {"id"}};
    const Payment *payment = data;
    const char *values[] = {payment->key, payment->account, payment->amount};

    pgtangle_lock_rows(tx, &accounts, PGTANGLE_FOR_NO_KEY_UPDATE, PGTANGLE_VALUES(payment->account));
    if (pgtangle_exec(tx,
                      "INSERT INTO payments SELECT $1, id, $3 FROM accounts WHERE id = $2 AND balance >= $3 "
                      "ON CONFLICT (key) DO NOTHING",
                      3, values) != 1) {
        const PGresult *is_same_payment =
            pgtangle_query(tx, "SELECT account = $2 AND amount = $3 FROM payments WHERE key = $1", 3, values);

        if (PQntuples(is_same_payment) == 0)
            return commit_with_message(tx, "refused: the amount is not covered");
        return commit_with_message(tx, is_true(is_same_payment) ? "already paid"
                                                                : "refused: the key is another payment's");
    }
    pgtangle_exec(tx, "UPDATE accounts SET balance = balance - $2 WHERE id = $1",
                  PGTANGLE_VALUES(payment->account, payment->amount));
    pgtangle_exec(tx, "INSERT INTO outbox VALUES ($1)", PGTANGLE_VALUES(payment->key));
    return commit_with_message(tx, "paid");
}

/* A placeholder for the HTTP request, which would carry the key in an Idempotency-Key header. */
static bool call_provider(const char *key, const char *amount)
{
    return printf("charge %s, key %s\n", amount, key) > 0 && fflush(stdout) == 0;
}

static PgtangleDecision send_next_payment(PgtangleTx *tx, void *unused)
{
    const PGresult *next = pgtangle_query(tx,
                                          "SELECT key, amount FROM outbox JOIN payments USING (key) "
                                          "ORDER BY key LIMIT 1 FOR UPDATE OF outbox SKIP LOCKED",
                                          0, NULL);

    (void)unused;
    if (PQntuples(next) == 0)
        return commit_with_message(tx, "nothing to send");
    if (!call_provider(PQgetvalue(next, 0, 0), PQgetvalue(next, 0, 1)))
        return PGTANGLE_ROLLBACK;
    pgtangle_exec(tx, "DELETE FROM outbox WHERE key = $1", PGTANGLE_VALUES(PQgetvalue(next, 0, 0)));
    return PGTANGLE_COMMIT;
}

int main(int argc, char **argv)
{
    const PgtangleOptions options = {.isolation = PGTANGLE_READ_COMMITTED};

    if (argc == 5 && strcmp(argv[1], "pay") == 0)
        return run_example(&options, record_payment, &(Payment){argv[2], argv[3], argv[4]});
    if (argc == 2 && strcmp(argv[1], "send") == 0)
        return run_example(&options, send_next_payment, NULL);
    return print_usage("payment pay KEY ACCOUNT AMOUNT | payment send");
}
