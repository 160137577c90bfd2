const { Pool } = require('pg');
const teams = require('../teams.cjs');

(async () => {
  const db = new Pool();
  await db.query(`CREATE TABLE "Teams" AS SELECT 1 AS id, '{}'::text[] AS labels; CREATE TABLE guests (room int);
                  CREATE TABLE invitations AS SELECT 'abc' AS code, false AS is_used; CREATE TABLE rooms AS SELECT 1 AS id;
                  CREATE TABLE rates (id int PRIMARY KEY, rate int, set_at timestamptz)`);
  await teams.addLabel(db, 1, 'red');
  await teams.addLabel(db, 1, 'blue');
  await teams.setRate(db, 1);
  await teams.setRate(db, 2);
  await teams.useInvitation(db, 'abc');
  await teams.joinRoom(db, 1);
  await db.query('TRUNCATE guests');
  await db.end();
})();
