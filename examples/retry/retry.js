// Runs a whole transaction again on 40001 or 40P01, with node-postgres. Copy it into your program.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');

const RETRYABLE = new Set(['40001', '40P01']);
const LEVELS = new Set(['SERIALIZABLE', 'REPEATABLE READ', 'READ COMMITTED']);

// client_min_messages = error would suppress the warning about a synchronous standby.
const PREPARE_COMMIT_SQL = `SET LOCAL client_min_messages = warning;
  SELECT FROM pg_catalog.pg_foreign_server LIMIT 1`;
// SET CONSTRAINTS runs the deferred triggers, which may write too.
const FOREIGN_WRITES_SQL = `SET CONSTRAINTS ALL IMMEDIATE;
  SELECT FROM pg_catalog.pg_locks
  WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
  AND (pg_identify_object('pg_class'::regclass, relation, 0)).type = 'foreign table'`;

// The transaction may have been applied. Check for its writes before running it again.
class OutcomeUnknown extends Error {}

async function detectForeignWrites(client) {
  const hasRows = async (sql) => (await client.query(sql)).at(-1).rowCount > 0;
  try {
    return await hasRows(PREPARE_COMMIT_SQL) && await hasRows(FOREIGN_WRITES_SQL);
  } catch (error) {
    if (error.code !== '25P02') throw error;
    throw new Error('the body caught a database error, so the transaction was rolled back', { cause: error });
  }
}

async function runAttempt(pool, body, buildBeginSql) {
  const client = await pool.connect();
  let isCommitting = false;
  let isBroken = false;
  let hasForeignWrites = false;
  let isStandbyWaitCancelled = false;
  let value;
  // The running query is rejected too, and an 'error' event without a listener would end the process.
  const ignoreError = () => {};
  const checkNotice = (notice) => { isStandbyWaitCancelled ||= notice.routine === 'SyncRepWaitForLSN'; };
  client.on('error', ignoreError).on('notice', checkNotice);
  try {
    await client.query(buildBeginSql());
    value = await body(client);
    hasForeignWrites = await detectForeignWrites(client);
    isCommitting = true;
    await client.query('COMMIT');
  } catch (error) {
    await client.query('ROLLBACK').catch(() => { isBroken = true; });
    // Only a server error on a connection that stays open proves a rollback. query_timeout's has no severity.
    if (isCommitting && (isBroken || !error.severity || /^(08|40003)/.test(error.code))) {
      throw new OutcomeUnknown('COMMIT got no response', { cause: error });
    }
    if (isCommitting && hasForeignWrites) { // remote transactions commit before the local one
      throw new OutcomeUnknown('COMMIT failed, but writes to foreign tables may have committed', { cause: error });
    }
    throw error;
  } finally {
    client.release(isBroken);
    client.off('error', ignoreError).off('notice', checkNotice);
  }
  if (isStandbyWaitCancelled) {
    throw new OutcomeUnknown('committed locally, but the wait for a synchronous standby was cancelled');
  }
  return value;
}

// Resolves to the value of `body(client)` once it has committed. Otherwise rejects with the last attempt's error.
async function runTransaction(pool, body, { isolation = 'SERIALIZABLE', maxAttempts = 100, timeoutMs = 30000 } = {}) {
  if (!LEVELS.has(isolation)) throw new RangeError(`unknown isolation level: ${isolation}`);
  const deadline = performance.now() + timeoutMs;
  const buildBeginSql = () => `BEGIN ISOLATION LEVEL ${isolation};` +
    `SET LOCAL statement_timeout = ${Math.max(Math.floor(deadline - performance.now()), 1)}`;
  for (let attemptCount = 1; ; attemptCount++) {
    try {
      return await runAttempt(pool, body, buildBeginSql);
    } catch (error) {
      const backoffMs = Math.min(2 ** (attemptCount - 1), attemptCount <= 28 ? 10 : 500) * (1 + Math.random()) / 2;
      if (!RETRYABLE.has(error?.code) || attemptCount >= maxAttempts || performance.now() + backoffMs >= deadline) throw error;
      await sleep(backoffMs);
    }
  }
}

module.exports = { runTransaction, OutcomeUnknown };
