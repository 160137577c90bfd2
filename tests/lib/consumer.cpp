// Built outside the checkout, against the installed library.
#include <cstdio>
#include <pgtangle.h>
#include <string>

int main()
{
    PGconn *conn = PQconnectdb("");
    std::string greeting;
    auto greet = [](PgtangleTx *tx, void *data) {
        std::string name = "C++";
        const PGresult *result = pgtangle_query(tx, "SELECT $1 || $2 || coalesce($3, '!')",
                                                PGTANGLE_VALUES("hello, ", name.c_str(), nullptr));

        if (result)
            *static_cast<std::string *>(data) = PQgetvalue(result, 0, 0);
        return PGTANGLE_COMMIT;
    };
    PgtangleResult result = pgtangle_run(conn, nullptr, greet, &greeting);

    std::printf("%s %s\n", pgtangle_outcome_name(result.outcome), greeting.c_str());
    PQfinish(conn);
}
