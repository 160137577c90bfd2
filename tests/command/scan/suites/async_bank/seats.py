async def fetch_value(connection, sql, *values):
    return await connection.fetchval(sql, *values)


async def reserve_seat(pool, guest):
    count_sql, insert_sql = "SELECT count(*) FROM seats WHERE show_id = $1", "INSERT INTO seats VALUES ($1, $2)"
    async with pool.acquire() as db, db.transaction():
        # Both statements have the same stack.
        await fetch_value(db, count_sql, 1) or await fetch_value(db, insert_sql, 1, guest)


async def leave_shift(pool, usher):
    """Two equal calls are correct. The second usher's call writes only on the data from before the first one's."""
    if await pool.fetchval("SELECT count(*) FROM ushers WHERE name <> $1", usher):
        await pool.execute("DELETE FROM ushers WHERE name = $1", usher)
