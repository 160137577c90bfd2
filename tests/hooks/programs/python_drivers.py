"""Sends statements through each Python driver. A marker 'FUNCTION:NAME' is on the line that must be reported."""
import asyncio
import os

import asyncpg
import psycopg
import psycopg2
import psycopg2.extras
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

INSERT = "INSERT INTO markers VALUES (%s)"
ASYNCPG_INSERT = "INSERT INTO markers VALUES ($1)"
URL = os.environ["DATABASE_URL"]


def use_psycopg2():
    connection = psycopg2.connect("")
    assert type(connection) is psycopg2.extensions.connection
    with connection:
        connection.cursor().execute(INSERT, ['use_psycopg2:execute'])
        cursor = connection.cursor(cursor_factory=psycopg2.extras.RealDictCursor)
        cursor.execute(INSERT, ['use_psycopg2:subclass'])
        cursor.executemany(INSERT, [['use_psycopg2:executemany']])
        cursor.execute("SELECT current_query()")
        assert cursor.fetchone()["current_query"] == "SELECT current_query()"
    try:
        connection.cursor().execute("SELECT 1 + 'x'")
    except psycopg2.Error as error:
        assert error.diag.statement_position == "12"
    connection.close()


def use_psycopg():
    with psycopg.connect("") as connection:
        connection.execute(INSERT, ['use_psycopg:first'], prepare=True)
        connection.execute(INSERT, ['use_psycopg:cached'], prepare=True)
        assert connection.execute("SELECT FROM pg_prepared_statements WHERE statement ~ 'markers'").rowcount == 1
        with connection.pipeline():
            connection.execute(INSERT, ['use_psycopg:pipeline' + " " * 10000])
            connection.execute(INSERT, ['use_psycopg:pipelined'])
        with connection.cursor().copy("COPY markers FROM STDIN") as copy:
            copy.write_row(["copied"])


async def use_async_drivers():
    async with await psycopg.AsyncConnection.connect("") as connection:
        await connection.execute(INSERT, ['use_async_drivers:psycopg'])
    async with asyncpg.create_pool(min_size=1, max_size=1) as pool:
        await pool.execute(ASYNCPG_INSERT, 'use_async_drivers:asyncpg')
        await asyncio.wait_for(pool.execute(ASYNCPG_INSERT, 'use_async_drivers:task'), 1000)
        async with pool.acquire() as connection:
            statement = await connection.prepare(ASYNCPG_INSERT)
            await statement.fetch('use_async_drivers:prepared')


def add_marker(session):
    session.execute(sqlalchemy.text("INSERT INTO markers VALUES ('add_marker:greenlet')"))


async def use_sqlalchemy():
    engine = create_async_engine(URL.replace("postgresql", "postgresql+asyncpg", 1))
    async with AsyncSession(engine) as session:
        await session.execute(sqlalchemy.text("INSERT INTO markers VALUES ('use_sqlalchemy:async')"))
        await session.run_sync(add_marker)
        await session.commit()
    await engine.dispose()
    with sqlalchemy.create_engine(URL).begin() as connection:
        connection.execute(sqlalchemy.text("INSERT INTO markers VALUES ('use_sqlalchemy:sync')"))
        await asyncio.to_thread(connection.exec_driver_sql, INSERT, ('use_sqlalchemy:thread',))


use_psycopg2()
use_psycopg()
asyncio.run(use_async_drivers())
asyncio.run(use_sqlalchemy())
