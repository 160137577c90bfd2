// [PORT=3000] [POOL=10] node bookings.js [--fixed], then POST /ROOM/GUEST
'use strict';
const http = require('node:http');
const { Pool } = require('pg');

const pool = new Pool({ connectionString: process.env.DATABASE_URL, max: Number(process.env.POOL ?? 10) });
const fixed = process.argv.includes('--fixed');

async function bookIfFree(db, room, guest) {
  const existing = await db.query('SELECT guest FROM bookings WHERE room = $1', [room]);
  if (existing.rowCount > 0) return 'taken';
  await db.query('INSERT INTO bookings (room, guest) VALUES ($1, $2)', [room, guest]);
  return 'booked';
}

async function book(room, guest) {
  if (!fixed) return bookIfFree(pool, room, guest);
  const db = await pool.connect();
  let failed = true;
  try {
    await db.query('BEGIN');
    await db.query('SELECT pg_advisory_xact_lock(hashtext($1))', [room]);
    const result = await bookIfFree(db, room, guest);
    await db.query('COMMIT');
    failed = false;
    return result;
  } finally {
    db.release(failed); // true closes the connection, and so rolls back
  }
}

http.createServer(async (request, response) => {
  const [, room, guest] = request.url.split('/');
  try {
    response.end(request.method === 'POST' ? `${await book(room, guest)}\n` : 'ready\n');
  } catch (error) {
    console.error(error.message);
    response.writeHead(500).end();
  }
}).listen(process.env.PORT ?? 3000, '127.0.0.1');
