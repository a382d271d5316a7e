// What the pages read from the database: plain SELECTs on the freshet.* tables and the catalog.

import { runAll } from "./api.js";

/**
 * A row of freshet.objects.
 * @typedef {object} Item
 * @property {number} id
 * @property {string} name
 * @property {string} schema
 * @property {string} kind
 * @property {string} status
 * @property {string | null} connector
 * @property {number} rows_in
 * @property {number} rows_out
 * @property {number} rate_in
 * @property {number} rate_out
 * @property {number | null} delay_seconds
 * @property {number | null} lag
 * @property {number | null} backlog
 * @property {number} state_bytes
 * @property {number} errors
 * @property {number} recent_errors
 * @property {string | null} last_error
 * @property {boolean} owned
 * @property {Job} [job]
 * @property {string} [newestError] The message of its newest error row, if that is recent.
 */
/** @typedef {{id: number, rows_done: number, rows_total: number | null, rate: number | null, waiting_for: string | null}} Job */
/** @typedef {{from: number, to: number, kind: string}} Link */
/** @typedef {{items: Item[], links: Link[]}} Pipeline */
/** @typedef {{at: number, rate_in: number, rate_out: number, delay_seconds: number | null, waiting: number | null}} Sample */
/** @typedef {{partition: number, next_offset: number, end_offset: number | null, lag: number | null, watermark: string | null, idle: boolean}} Partition */
/** @typedef {{at: number, kind: string, location: string | null, message: string, payload: string | null}} ErrorRow */
/** @typedef {{fragment: number, operator: number, inputs: string, follows_exchange: boolean, description: string, rows_in: number, rows_out: number, state_bytes: number | null, busy_seconds: number}} Operator */
/** @typedef {{definition: string, columns: {name: string, type: string}[], samples: Sample[], partitions: Partition[], operators: Operator[]}} Details */
/** @typedef {{node: number, address: string | null, status: string, buckets: number, workers: number, epoch: number, memory_bytes: number, disk_bytes: number, sent_bytes: number, last_seen: number | null, last_error: string | null}} ClusterNode */

export const ERROR_ROWS = 20;

const PIPELINE = [
  `SELECT id, name, schema, kind, status, connector, rows_in, rows_out, rate_in, rate_out,
          delay_seconds, lag, backlog, state_bytes, errors, recent_errors, last_error, owned
   FROM freshet.objects ORDER BY id`,
  `SELECT input_id AS "from", id AS "to", min(kind) AS kind
   FROM freshet.dependencies GROUP BY 1, 2 ORDER BY 1, 2`,
  "SELECT id, rows_done, rows_total, rate, waiting_for FROM freshet.jobs",
];

/** @returns {Promise<Pipeline>} */
export async function readPipeline() {
  /** @type {[Item[], Link[], Job[]]} */
  const [items, links, jobs] = await select(...PIPELINE);
  for (const item of items) item.job = jobs.find((job) => job.id === item.id);
  if (items.some((item) => item.recent_errors > 0)) await addNewestErrors(items);
  // A user may see a view and not what it reads.
  const seen = new Set(items.map((item) => item.id));
  return { items, links: links.filter((link) => seen.has(link.from) && seen.has(link.to)) };
}

/** @param {Item[]} items */
async function addNewestErrors(items) {
  /** @type {[{schema: string, object: string, message: string}[]]} */
  const [rows] = await select(
    `SELECT DISTINCT ON (schema, object) schema, object, left(message, 300) AS message
     FROM freshet.errors WHERE at > now() - INTERVAL '6 minutes'
     ORDER BY schema, object, at DESC`,
  );
  for (const item of items) {
    item.newestError = rows.find(
      (it) => it.object === item.name && it.schema === item.schema,
    )?.message;
  }
}

/** @returns {Promise<Map<number, number[]>>} Each object's rates over the last minute. */
export async function readTrends() {
  /** @type {[{id: number, rates: string}[]]} */
  const [rows] = await select(
    `SELECT id, string_agg(rate_out::text, ',' ORDER BY at) AS rates
     FROM freshet.history WHERE at > now() - INTERVAL '1 minute' GROUP BY id`,
  );
  return new Map(rows.map(({ id, rates }) => [id, rates.split(",").map(Number)]));
}

/**
 * @param {Item} item
 * @returns {Promise<Details>}
 */
export async function readDetails({ id, name, schema }) {
  const [[object], columns, samples, partitions, operators] = await select(
    `SELECT definition FROM freshet.objects WHERE id = ${id}`,
    `SELECT attname AS name, format_type(atttypid, atttypmod) AS type FROM pg_catalog.pg_attribute
     WHERE attrelid = ${id} AND attnum > 0 AND NOT attisdropped ORDER BY attnum`,
    `SELECT extract(epoch FROM at) AS at, rate_in, rate_out, delay_seconds, waiting
     FROM freshet.history WHERE id = ${id} ORDER BY 1`,
    `SELECT * FROM freshet.partitions
     WHERE source = ${literal(name)} AND schema = ${literal(schema)} ORDER BY partition`,
    `SELECT * FROM freshet.operators WHERE id = ${id} ORDER BY operator`,
  );
  return { definition: object?.definition ?? "", columns, samples, partitions, operators };
}

/**
 * @param {Item} item
 * @returns {Promise<ErrorRow[]>}
 */
export async function readErrors({ name, schema }) {
  const [rows] = await select(
    `SELECT extract(epoch FROM at) AS at, kind, location, message, payload FROM freshet.errors
     WHERE object = ${literal(name)} AND schema = ${literal(schema)}
     ORDER BY 1 DESC LIMIT ${ERROR_ROWS}`,
  );
  return rows;
}

/** @returns {Promise<ClusterNode[]>} */
export async function readNodes() {
  const [rows] = await select(
    `SELECT node, address, status, buckets, workers, epoch, memory_bytes, disk_bytes, sent_bytes,
            extract(epoch FROM last_seen) AS last_seen, last_error
     FROM freshet.nodes ORDER BY node`,
  );
  return rows;
}

/** @returns {Promise<string[]>} */
export async function readDatabases() {
  /** @type {[{datname: string}[]]} */
  const [rows] = await select(
    `SELECT datname FROM pg_catalog.pg_database
     WHERE has_database_privilege(datname, 'CONNECT') ORDER BY 1`,
  );
  return rows.map((row) => row.datname);
}

/**
 * An object's name, as SQL.
 * @param {Item} item
 * @returns {string}
 */
export function qualified({ schema, name }) {
  return [schema, name].map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
}

/**
 * @param {string} type
 * @returns {boolean}
 */
export function isNumeric(type) {
  return /^(smallint|integer|bigint|real|double precision|numeric)$/.test(type);
}

/**
 * @param {string} text
 * @returns {string}
 */
function literal(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

/**
 * Each query's rows, as objects. The caller says of what type.
 * @param {string[]} queries
 * @returns {Promise<any>}
 */
async function select(...queries) {
  const { results } = await runAll(queries.join(";"), { watch: true });
  return results.map(({ columns, rows }) =>
    rows.map((row) =>
      Object.fromEntries((columns ?? []).map(({ name, type }, at) => [name, parse(row[at], type)])),
    ),
  );
}

/**
 * @param {string | null} text
 * @param {string} type
 * @returns {string | number | boolean | null}
 */
function parse(text, type) {
  if (text === null) return null;
  if (type === "boolean") return text === "t";
  return isNumeric(type) ? Number(text) : text;
}
