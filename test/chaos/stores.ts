import { parse } from 'lossless-json';
import { queryLake } from '../support/lake.js';
import { queryTable } from '../support/tables.js';
import { plain, without } from './values.js';

const TABLES = {
  url_files: 'url_file_snapshots',
  usage: 'usage_snapshots',
  worker_tasks: 'worker_task_snapshots',
  worker_files: 'worker_file_snapshots',
};

/** They tell of the copy that a sink happened to store first, or of the lake's folders. */
const OF_THE_COPY = ['observed_at', 'raw_ref', 'ingested_at', 'dt'];

/** Every row of a kind, by a plain SELECT and by a plain read_parquet. `withTable` adds a scan of its Iceberg table. */
export async function readStores({ database, objects }, kind, withTable = false) {
  const table = TABLES[kind] ?? kind;
  const jsonColumns = await database.query(
    "SELECT column_name FROM information_schema.columns WHERE table_name = $1 AND data_type = 'jsonb'",
    [table],
  );
  const tidy = (rows) => rows.map((row) => plain(without(row, OF_THE_COPY)));
  async function read(query) {
    const rows = await query(objects, kind, 'SELECT * FROM lake');
    for (const row of rows) for (const { column_name } of jsonColumns) row[column_name] &&= parse(row[column_name]);
    return tidy(rows);
  }
  const lake = await read(queryLake);
  return {
    Postgres: tidy(await database.query(`SELECT * FROM ${table}`)),
    lake,
    ...(withTable && { table: await read(queryTable) }),
  };
}
