const { DataTypes, Sequelize } = require('sequelize');
const { addTag } = require('./tags.cjs');

(async () => {
  const db = new Sequelize(process.env.DATABASE_URL, { logging: false });
  const Tag = await db.define('Tag', { name: DataTypes.TEXT }, { timestamps: false }).sync();
  await addTag(Tag, 'red');
  await db.close();
})();
