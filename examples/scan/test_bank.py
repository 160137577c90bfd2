"""An ordinary test suite. It connects as the PG variables say."""
import unittest

import psycopg

import bank


class BankTest(unittest.TestCase):
    def setUp(self) -> None:
        self.db = psycopg.connect(autocommit=True)
        self.addCleanup(self.db.close)
        self.db.execute("CREATE TABLE IF NOT EXISTS accounts (id int PRIMARY KEY, balance int CHECK (balance >= 0))")
        self.db.execute("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 100), (2, 100)")

    def assert_balances(self, *expected: int) -> None:
        self.assertEqual(tuple(row[0] for row in self.db.execute("SELECT balance FROM accounts ORDER BY id")), expected)

    def test_deposit(self) -> None:
        bank.deposit(self.db, 1, 20)
        self.assert_balances(120, 100)

    def test_withdraw(self) -> None:
        bank.withdraw(self.db, 1, 30)
        self.assert_balances(70, 100)

    def test_payment(self) -> None:
        bank.transfer(self.db, 1, 2, 10)
        self.assert_balances(90, 110)

    def test_refund(self) -> None:
        bank.transfer(self.db, 2, 1, 5)
        self.assert_balances(105, 95)


if __name__ == "__main__":
    unittest.main()
