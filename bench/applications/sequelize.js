// Usage: sequelize.js FROM_ID TO_ID
const { DataTypes, Sequelize } = require('sequelize');

const database = new Sequelize(process.env.DATABASE_URL, { logging: false });
const Account = database.define('account', { balance: DataTypes.INTEGER }, { createdAt: false, underscored: true });
const ids = process.argv.slice(2).map(Number);

database.transaction(async (transaction) => {
  for (const account of await Account.findAll({ where: { id: ids }, order: ['id'], lock: true, transaction })) {
    await account.update({ balance: account.balance + (account.id === ids[0] ? -10 : 10) }, { transaction });
  }
}).finally(() => database.close());
