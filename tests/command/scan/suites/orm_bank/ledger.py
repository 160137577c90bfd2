import uuid

from sqlalchemy import Column, Integer, Text
from sqlalchemy.orm import declarative_base

Base = declarative_base()


class Account(Base):
    __tablename__ = "accounts"
    id = Column(Integer, primary_key=True)
    balance = Column(Integer)


class Counter(Base):
    __tablename__ = "counters"
    id = Column(Integer, primary_key=True)
    value = Column(Integer)


class Card(Base):
    __tablename__ = "cards"
    number = Column(Text, primary_key=True)
    owner = Column(Text)


def issue_card(session, owner):
    """Generates its key before the first statement. Two calls with one key would conflict, which hides the race."""
    number = str(uuid.uuid4())
    if not session.query(Card).filter_by(owner=owner).first():
        session.add(Card(number=number, owner=owner))
        session.commit()


def transfer(session, source_id, target_id):
    source = session.query(Account).populate_existing().with_for_update().filter_by(id=source_id).one()
    target = session.query(Account).populate_existing().with_for_update().filter_by(id=target_id).one()
    source.balance -= 1
    target.balance += 1
    session.commit()


def count_visit(session, counter_id):
    """Leaves the flush and the commit to its caller."""
    session.get(Counter, counter_id).value += 1


async def count_download(session, counter_id):
    """Likewise, with an AsyncSession."""
    (await session.get(Counter, counter_id)).value += 1
