// `export --format csv` to a file, against Postgres's own COPY of as many of the store's rows to a file.
import { createReadStream, createWriteStream, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import { countLines } from '../dist/records/lines.js';
import { sideBySide, timed } from './support/figures.js';
import { expectCount, query, settle } from './support/stack.js';

export async function measureExport({ runs, directory }, deployment) {
  const file = join(directory, 'export.csv');
  const exportCsv = () => deployment.start(['export', '--format', 'csv', '-o', file]).ended;
  // A single run leaves most of a backfill's indicators for their first reader to store.
  const first = await exportCsv();
  const [{ count }] = await query(deployment.url, 'SELECT count(*)::int FROM threatweir.indicator_store');
  async function measure(write) {
    await settle();
    const { seconds, megabytes } = await write();
    expectCount('lines', await createReadStream(file).reduce((sum, bytes) => sum + countLines([bytes]), 0), count + 1);
    rmSync(file);
    return { seconds, rate: count / seconds, ...(megabytes && { megabytes }) };
  }
  async function copy() {
    const client = new pg.Client(deployment.url);
    await client.connect();
    // These are the columns that the export is made of, and not the store's bookkeeping.
    const statement = 'COPY (SELECT id, type, value, facts FROM threatweir.indicator_store) TO STDOUT (FORMAT csv, HEADER)';
    const seconds = await timed(() => pipeline(client.query(copyStreams.to(statement)), createWriteStream(file)));
    await client.end();
    return { seconds };
  }
  const medians = await sideBySide(runs, {
    export: () => measure(exportCsv),
    copy_out: () => measure(copy),
  });
  return { ...medians, first_export: { seconds: first.seconds } };
}
