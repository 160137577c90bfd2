/* Buys or cancels a ticket. Both take the event's advisory lock before they read, and at READ COMMITTED each
 * later statement sees the previous holder's writes. */
#include <string.h>

#include "example.h"

typedef struct {
    const char *event, *buyer;
} TicketRequest;

static PgtangleDecision buy_ticket(PgtangleTx *tx, void *data)
{
    const TicketRequest *request = data;

    pgtangle_lock_names(tx, PGTANGLE_VALUES(request->event));
    if (!is_true(pgtangle_query(tx, "SELECT free_seats > 0 FROM events WHERE name = $1",
                                PGTANGLE_VALUES(request->event))))
        return commit_with_message(tx, "refused: no seat is free");
    if (pgtangle_exec(tx, "INSERT INTO tickets VALUES ($1, $2) ON CONFLICT DO NOTHING",
                      PGTANGLE_VALUES(request->event, request->buyer)) != 1)
        return commit_with_message(tx, "refused: one ticket each");
    pgtangle_exec(tx, "UPDATE events SET free_seats = free_seats - 1 WHERE name = $1",
                  PGTANGLE_VALUES(request->event));
    return commit_with_message(tx, "bought");
}

static PgtangleDecision cancel_ticket(PgtangleTx *tx, void *data)
{
    const TicketRequest *request = data;

    pgtangle_lock_names(tx, PGTANGLE_VALUES(request->event));
    if (pgtangle_exec(tx, "DELETE FROM tickets WHERE event = $1 AND buyer = $2",
                      PGTANGLE_VALUES(request->event, request->buyer)) != 1)
        return commit_with_message(tx, "refused: there is no such ticket");
    pgtangle_exec(tx, "UPDATE events SET free_seats = free_seats + 1 WHERE name = $1",
                  PGTANGLE_VALUES(request->event));
    return commit_with_message(tx, "cancelled");
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "buy") != 0 && strcmp(argv[1], "cancel") != 0))
        return print_usage("tickets buy|cancel EVENT BUYER");
    return run_example(&(PgtangleOptions){.isolation = PGTANGLE_READ_COMMITTED},
                       strcmp(argv[1], "buy") == 0 ? buy_ticket : cancel_ticket,
                       &(TicketRequest){argv[2], argv[3]});
}
