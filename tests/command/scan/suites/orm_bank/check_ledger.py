"""Each test has new ids, in a transaction that is rolled back."""
import asyncio
import os

import pytest
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import ledger

engine = create_engine(os.environ["DATABASE_URL"])
ledger.Base.metadata.create_all(engine)


@pytest.fixture
def session():
    with engine.connect() as connection:
        transaction = connection.begin()
        yield Session(bind=connection)
        transaction.rollback()


def insert_rows(session, *rows):
    session.add_all(rows)
    session.flush()
    return [row.id for row in rows]


@pytest.mark.parametrize("step", [1, -1])
def test_transfer(session, step):
    ids = insert_rows(session, ledger.Account(balance=5), ledger.Account(balance=5))[::step]
    ledger.transfer(session, *ids)
    assert session.get(ledger.Account, ids[0]).balance == 4


def test_count_visit(session):
    counter = ledger.Counter(value=0)  # The reference keeps it in the session, so the call does not query it.
    [counter_id] = insert_rows(session, counter)
    ledger.count_visit(session, counter_id)
    session.commit()
    assert session.get(ledger.Counter, counter_id).value == 1


def test_issue_card(session):
    ledger.issue_card(session, "ana")
    assert session.query(ledger.Card).count() == 1


async def check_download():
    async_engine = create_async_engine("postgresql+asyncpg://")
    async with AsyncSession(async_engine) as session:
        counter = ledger.Counter(value=0)
        session.add(counter)
        await session.flush()
        await ledger.count_download(session, counter.id)
        await session.flush()
    await async_engine.dispose()


def test_count_download():
    asyncio.run(check_download())
