// Follows a subscription with node-postgres.
const { Client } = require("pg");

const DECLARE = "DECLARE c SUBSCRIPTION CURSOR FOR s SINCE";
const FETCH = { name: "next", text: "FETCH 1 FROM c WITH (timeout = '10 ms')" };

/** @returns {Promise<void>} */
async function main() {
  const client = new Client({ connectionString: process.env.DATABASE_URL });
  await client.connect();
  await client.query(`${DECLARE} begin()`);
  for (;;) {
    const [row] = (await client.query(FETCH)).rows;
    if (!row) break;
    console.log(`${row.id} ${row.op}`);
    await client.query("CLOSE c");
    await client.query(`${DECLARE} $1::bigint + 1`, [row.rw_timestamp]);
  }
  await client.end();
}

main();
