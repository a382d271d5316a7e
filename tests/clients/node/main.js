// node-postgres: its pool, named statements and transactions.
const assert = require("node:assert");
const fs = require("node:fs");
const { Pool } = require("pg");

const values = fs
  .readFileSync(`${__dirname}/../values.tsv`, "utf8")
  .trimEnd()
  .split("\n")
  .map((line) => line.split("\t"));

async function types(pool) {
  await pool.query(
    `CREATE TABLE every (${values.map(([type], n) => `c${n} ${type}`)})`,
  );
  const insert = `INSERT INTO every VALUES (${values.map((_, n) => `$${n + 1}`)}) RETURNING *`;
  const first = await pool.query({
    text: insert,
    values: values.map(([, text]) => text),
    rowMode: "array",
  });
  const second = await pool.query(insert, first.rows[0]);
  console.log(
    first.rows,
    second.rows,
    second.fields.map((field) => field.dataTypeID),
  );
  const described = await pool.query(
    "SELECT column_name, udt_name FROM information_schema.columns WHERE table_name = $1 ORDER BY ordinal_position",
    ["every"],
  );
  console.log(described.rows);
}

async function transactions(client) {
  await client.query("BEGIN; CREATE TABLE items (id int PRIMARY KEY)");
  for (let id = 0; id < 5; id++) {
    await client.query({
      name: "add",
      text: "INSERT INTO items VALUES ($1)",
      values: [id],
    });
  }
  await client.query("COMMIT");
  await client.query("BEGIN");
  console.log(
    (await client.query("DELETE FROM items WHERE id = ANY($1)", [[1, 2]]))
      .rowCount,
  );
  await assert.rejects(client.query("SELECT missing FROM items"), {
    code: "42703",
    position: "8",
  });
  await client.query("ROLLBACK");
  console.log(
    (await client.query("SELECT id FROM items ORDER BY id LIMIT $1", [4])).rows,
  );
}

async function main() {
  const pool = new Pool({ connectionString: process.env.DATABASE_URL });
  await types(pool);
  const client = await pool.connect();
  await transactions(client);
  client.release();
  await pool.end();
}

main();
