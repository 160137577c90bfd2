export class Queue {
  #sql: any;

  constructor(sql: any) {
    this.#sql = sql;
  }

  async claimJob(worker: string): Promise<void> {
    await this.#sql.begin(async (sql: any) => {
      const [job] = await sql`SELECT id FROM jobs WHERE NOT is_claimed LIMIT 1`;
      if (!job) return;
      await sql`UPDATE jobs SET is_claimed = true WHERE id = ${job.id}`;
      await sql`INSERT INTO claims VALUES (${job.id}, ${worker})`;
    });
  }
}
