// node transfer.js FROM TO [--fixed]
'use strict';
const { Client } = require('pg');

async function main(from, to, fixed) {
  const db = new Client({ connectionString: process.env.DATABASE_URL });
  await db.connect();
  try {
    await db.query('BEGIN');
    if (fixed) await db.query('SELECT FROM accounts WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE', [[from, to]]);
    await db.query('UPDATE accounts SET balance = balance - $1 WHERE id = $2', [10, from]);
    await db.query('UPDATE accounts SET balance = balance + $1 WHERE id = $2', [10, to]);
    await db.query('COMMIT');
  } finally {
    await db.end();
  }
}

main(process.argv[2], process.argv[3], process.argv.includes('--fixed')).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
