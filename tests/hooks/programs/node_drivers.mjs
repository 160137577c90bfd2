// Sends statements through each Node.js driver. A marker 'FUNCTION:NAME' is on the line that must be reported.
import assert from 'node:assert';
import { createRequire } from 'node:module';
import { inspect } from 'node:util';
import { eq } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import createKnex from 'knex';
import pg from 'pg';
import postgres4 from 'postgres';
import postgres3 from 'postgres3';
import { DataTypes, Sequelize } from 'sequelize';

const INSERT = 'INSERT INTO markers VALUES ($1)';

async function usePg() {
  const pool = new pg.Pool({ max: 1 });
  await pool.query(INSERT, ['usePg:pool']);
  await Promise.all([
    pool.query({ name: 'insert', text: INSERT }, ['usePg:named']),
    pool.query({ name: 'insert', text: INSERT }, ['usePg:queued']),
  ]);
  const client = await pool.connect();
  await client.query(INSERT, ['usePg:client']);
  assert.equal((await client.query('SELECT current_query()')).rows[0].current_query, 'SELECT current_query()');
  await assert.rejects(client.query("SELECT 1 + 'x'"), { position: '12' });
  client.release();

  const markers = pgTable('markers', { name: text() });
  await drizzle(pool).insert(markers).values({ name: 'usePg:drizzle' });
  await drizzle(pool).transaction(async function runTransaction(transaction) {
    await transaction.select().from(markers).where(eq(markers.name, 'runTransaction:drizzle'));
  });
  await pool.end();
}

async function usePostgres(postgres) {
  const sql = postgres({ max: 1 });
  await sql`INSERT INTO markers VALUES (${'usePostgres:first'})`;
  await sql.begin(function runPipeline(transaction) {
    return Promise.all([
      transaction`INSERT INTO markers VALUES (${'runPipeline:first'})`,
      transaction`INSERT INTO markers VALUES (${'runPipeline:second'})`,
    ]);
  });
  await sql.end();
}

async function useQueryBuilders() {
  const knex = createKnex({ client: 'pg', connection: process.env.DATABASE_URL, pool: { min: 0, max: 1 } });
  await knex('markers').insert({ name: 'useQueryBuilders:knex' });
  await knex.transaction(async function runTransaction(transaction) {
    await transaction('markers').insert({ name: 'runTransaction:knex' });
  });
  await knex.destroy();

  const sequelize = new Sequelize(process.env.DATABASE_URL, { logging: false });
  const Marker = sequelize.define('marker', { name: { type: DataTypes.TEXT, primaryKey: true } }, { timestamps: false });
  await Marker.create({ name: 'useQueryBuilders:sequelize' });
  await sequelize.close();
}

const { stackTraceLimit, prepareStackTrace } = Error;
await usePg();
await usePostgres(postgres4);
await usePostgres(postgres3);
await usePostgres(createRequire(import.meta.url)('postgres3'));
await useQueryBuilders();
assert.deepEqual([Error.stackTraceLimit, Error.prepareStackTrace], [stackTraceLimit, prepareStackTrace]);
assert.equal(inspect(Promise.resolve(1)), 'Promise { 1 }');
