// Runs each argument as a statement through the Node recipe, and prints the outcome and the attempt count.
'use strict';
const { Pool } = require('pg');
const { runTransaction, OutcomeUnknown } = require('../../examples/retry/retry.js');

async function main(options, ...statements) {
  const pool = new Pool();
  let attempts = 0;
  const outcome = await runTransaction(pool, async (client) => {
    attempts++;
    for (const sql of statements) {
      await client.query(sql).catch((error) => { if (!sql.includes('ignore_error')) throw error; });
    }
    return 'committed';
  }, JSON.parse(options)).catch((error) => (error instanceof OutcomeUnknown ? 'unknown' : error.code ?? 'error'));
  console.log(JSON.stringify([outcome, attempts]));
  await pool.end();
}

main(...process.argv.slice(2));
