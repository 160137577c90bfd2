async function addLabel(db, id, label) {
  const { rows: [{ labels }] } = await db.query('SELECT labels FROM "Teams" WHERE id = $1', [id]);
  if (!labels.includes(label)) await db.query('UPDATE "Teams" SET labels = $1 WHERE id = $2', [[...labels, label], id]);
}

async function useInvitation(db, code) {
  const { rowCount } = await db.query('SELECT FROM invitations WHERE code = $1 AND NOT is_used', [code]);
  if (rowCount === 0) return { ok: false };
  await db.query('UPDATE invitations SET is_used = true WHERE code = $1', [code]);
  return { ok: true };
}

async function joinRoom(db, id) {
  if ((await db.query('SELECT FROM rooms WHERE id = $1', [id])).rowCount) await db.query('INSERT INTO guests VALUES ($1)', [id]);
}

async function deleteEmptyRoom(db, id) {
  if (!(await db.query('SELECT FROM guests WHERE room = $1', [id])).rowCount) await db.query('DELETE FROM rooms WHERE id = $1', [id]);
}

/** Correct. A run that is played from a recording repeats the time of an earlier run. */
async function setRate(db, rate) {
  await db.query('INSERT INTO rates VALUES (1, $1, $2) ON CONFLICT (id) DO UPDATE SET rate = $1, set_at = $2', [rate, new Date()]);
}

module.exports = { addLabel, deleteEmptyRoom, joinRoom, setRate, useInvitation };
