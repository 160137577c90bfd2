import assert from 'node:assert/strict';
import postgres from 'postgres';
import { Queue } from './queue.ts';

const sql = postgres();
await sql`CREATE TABLE jobs AS SELECT 1 AS id, false AS is_claimed; CREATE TABLE claims (job int, worker text)`.simple();
const queue: Queue = new Queue(sql);
await queue.claimJob('first' as string);
assert.equal((await sql`SELECT FROM claims`).length, 1);
await sql.end();
