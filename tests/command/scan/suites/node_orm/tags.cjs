/** Sequelize inserts through a temporary function. That restarts the first run, which abandons the call. */
exports.addTag = async (Tag, name) => {
  await Tag.findOrCreate({ where: { name } });
};
