"""Real drivers and ORMs: the bug is found, and the fix passes."""
import pytest

from support.programs import build_actor_flags

ASYNCPG = """
    import asyncio, asyncpg, os, sys
    lock = 'FOR UPDATE' if '--fixed' in sys.argv else ''
    async def main():
        async with asyncpg.create_pool(os.environ['DATABASE_URL']) as pool, pool.acquire() as db, db.transaction():
            balance = await db.fetchval(f'SELECT balance FROM accounts WHERE id = ANY ($1::int[]) {lock}', [1])
            await db.execute('UPDATE accounts SET balance = $1 WHERE id = $2', balance - 10, 1)
    asyncio.run(main())
"""
SQLALCHEMY = """
    import os, sys  # with psycopg2
    from sqlalchemy import Column, Integer, create_engine
    from sqlalchemy.orm import Session, declarative_base
    class Account(declarative_base()):
        __tablename__ = 'accounts'
        id, balance = Column(Integer, primary_key=True), Column(Integer)
    with Session(create_engine(os.environ['DATABASE_URL'], pool_pre_ping=True)) as session:
        session.get(Account, 1, with_for_update='--fixed' in sys.argv or None).balance -= 10
        session.commit()
"""
POSTGRES_JS = """
    const postgres = require('postgres');
    const sql = (postgres.default ?? postgres)(process.env.DATABASE_URL);
    sql.begin(async (t) => {
      if (process.argv.includes('--fixed')) await t`SELECT pg_advisory_xact_lock(${1})`;
      const [{ balance }] = await t`SELECT balance FROM accounts WHERE id = ${1}`;
      await t`UPDATE accounts SET balance = ${balance - 10} WHERE id = ${1}`;
    }).finally(() => sql.end());
"""
SEQUELIZE = """
    const { Sequelize, DataTypes } = require('sequelize');
    const db = new Sequelize(process.env.DATABASE_URL, { logging: false });
    const Account = db.define('account', { balance: DataTypes.INTEGER }, { timestamps: false });
    db.transaction((outer) => db.transaction({ transaction: outer }, async (transaction) => {
      const account = await Account.findByPk(1, { transaction, lock: process.argv.includes('--fixed') });
      await account.update({ balance: account.balance - 10 }, { transaction });
    })).finally(() => db.close());
"""
DRIVERS = {"asyncpg": ("python", ASYNCPG), "SQLAlchemy": ("python", SQLALCHEMY),
           "postgres.js": ("node", POSTGRES_JS), "Sequelize": ("node", SEQUELIZE)}


@pytest.mark.parametrize("name", DRIVERS)
def test_a_lost_update_and_its_fix(workspace, name):
    language, text = DRIVERS[name]
    program = getattr(workspace, f"write_{language}")(text)
    [finding] = workspace.run_json(*build_actor_flags(program, program), status=1)["findings"]
    assert (finding["kind"], finding["cause"], finding["confirmed"]) == ("anomaly", "lost_update", True)
    # None of the driver's own statements is shown.
    assert {row["sql"].split()[0].upper() for row in finding["timeline"]} <= {
        "BEGIN", "START", "SAVEPOINT", "RELEASE", "SELECT", "UPDATE", "COMMIT"}
    assert all("accounts" in row["sql"] for row in finding["timeline"] if row["sql"].upper().startswith("SELECT"))
    assert workspace.find_kinds(*build_actor_flags(f"{program} --fixed", f"{program} --fixed")) == []
