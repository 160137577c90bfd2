"""A bank with two concurrency bugs, which its sequential tests do not show."""
from typing import Any

from psycopg import Connection


def deposit(db: Connection[Any], account: int, amount: int) -> None:
    db.execute("UPDATE accounts SET balance = balance + %s WHERE id = %s", [amount, account])


def withdraw(db: Connection[Any], account: int, amount: int) -> None:
    with db.transaction():
        [[balance]] = db.execute("SELECT balance FROM accounts WHERE id = %s", [account])
        if balance < amount:
            raise ValueError(f"amount {amount} exceeds balance {balance}")
        db.execute("UPDATE accounts SET balance = %s WHERE id = %s", [balance - amount, account])


def transfer(db: Connection[Any], source: int, target: int, amount: int) -> None:
    with db.transaction():
        db.execute("UPDATE accounts SET balance = balance - %s WHERE id = %s", [amount, source])
        db.execute("UPDATE accounts SET balance = balance + %s WHERE id = %s", [amount, target])
