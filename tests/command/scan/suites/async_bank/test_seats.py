import asyncio

import asyncpg

import seats


async def test_reserve_seat():
    async with asyncpg.create_pool(min_size=1) as pool:
        await pool.execute("CREATE TABLE seats (show_id int, guest text)")
        await pool.execute("CREATE TABLE ushers AS SELECT unnest(ARRAY['ben', 'eva']) AS name")
        # The driver keeps this statement prepared, and the operation uses it.
        assert await pool.fetchval("SELECT count(*) FROM seats WHERE show_id = $1", 1) == 0
        await seats.reserve_seat(pool, "ana")
        await seats.leave_shift(pool, "ben")
        await seats.leave_shift(pool, "eva")


asyncio.run(test_reserve_seat())
