import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

export async function addPoints(client, account) {
  const { rows: [{ points }] } = await client.query('SELECT points FROM accounts WHERE id = $1', [account.id]);
  await client.query('UPDATE accounts SET points = $1 WHERE id = $2', [points + account.bonuses.pop(), account.id]);
}

/** Correct in a transaction, which its caller provides. */
export async function lockAndCount(client, id) {
  const { rows: [{ value }] } = await client.query('SELECT value FROM counters WHERE id = $1 FOR UPDATE', [id]);
  await client.query('UPDATE counters SET value = $1 WHERE id = $2', [value + 1, id]);
}

async function registerUser(pool, { name }) {
  const { rowCount } = await pool.query('SELECT FROM users WHERE name = $1', [name]);
  if (rowCount === 0) await pool.query('INSERT INTO users VALUES ($1)', [name]);
}

export function createService(pool) {
  return createServer((request, response) => json(request).then((body) => registerUser(pool, body))
    .then(() => response.end(), () => response.writeHead(500).end()));
}
