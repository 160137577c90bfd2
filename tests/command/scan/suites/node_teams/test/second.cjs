// This process starts after the first has exited.
const { Pool } = require('pg');
const teams = require('../teams.cjs');

const db = new Pool();
teams.deleteEmptyRoom(db, 1).then(() => db.end());
