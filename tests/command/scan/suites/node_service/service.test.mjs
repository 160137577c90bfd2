import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, test } from 'node:test';
import pg from 'pg';
import { addPoints, createService, lockAndCount } from './service.mjs';

const pool = new pg.Pool();
await pool.query(`CREATE TABLE accounts AS SELECT 1 AS id, 0 AS points; CREATE TABLE counters AS SELECT 1 AS id, 0 AS value;
                  CREATE TABLE users (name text PRIMARY KEY)`);
after(() => pool.end());

async function runAndRollBack(action) {
  const client = await pool.connect();
  await client.query('BEGIN');
  await action(client);
  await client.query('ROLLBACK');
  client.release();
}

test('adds points', () => runAndRollBack((client) => addPoints(client, { id: 1, bonuses: [5] })));
test('counts', () => runAndRollBack((client) => lockAndCount(client, 1)));

test('registers a user', async () => {
  const server = createService(pool).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const response = await fetch(`http://127.0.0.1:${server.address().port}/users`, { method: 'POST', body: '{"name": "ana"}' });
  assert.equal(response.status, 200);
  server.close();
  server.closeAllConnections();
});
