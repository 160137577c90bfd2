"""python3 withdraw.py AMOUNT [--fixed]"""
import sys

import psycopg

amount = int(sys.argv[1])
lock = "FOR NO KEY UPDATE" if "--fixed" in sys.argv else ""

with psycopg.connect() as db:  # libpq reads PGHOST and the other PG variables
    (balance,) = db.execute(f"SELECT balance FROM accounts WHERE id = %s {lock}", [1]).fetchone()
    if balance >= amount:
        db.execute("UPDATE accounts SET balance = balance - %s WHERE id = %s", [amount, 1])
print("paid" if balance >= amount else "refused")
