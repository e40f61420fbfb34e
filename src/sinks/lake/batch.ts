// The events that a write to the lake has yet to store, in a temporary table of DuckDB.
import { sqlText } from '../../backends/duckdb.js';
import type { ColumnType } from '../../records/columns.js';
import type { Kind } from '../../records/kind.js';
import { Spool } from '../spool.js';
import { parquetOptions } from './layout.js';

/** JSON becomes plain text, because only types that Athena, Spark and DuckDB all read are used. */
const READ_AS: Record<ColumnType, string> = {
  text: 'VARCHAR',
  json: 'JSON',
  boolean: 'BOOLEAN',
  double: 'DOUBLE',
  integer: 'BIGINT',
  date: 'DATE',
  time: 'TIMESTAMP',
};

const PARQUET = [
  'COMPRESSION_LEVEL 1',
  // A column of hashes gives up its dictionary early.
  'DICTIONARY_SIZE_LIMIT 1000',
  // The audit reads values only, so it would not notice a damaged filter.
  'WRITE_BLOOM_FILTER false',
].join(', ');

const asInstant = (time: string): string => `make_timestamptz(epoch_us(${time}))`;
const GIVEN_LIST = `(SELECT unnest(from_json($1, '["VARCHAR"]')))`;

export class LakeBatch {
  private constructor(
    private readonly kind: Kind,
    private readonly spool: Spool,
  ) {}

  /** Lends `work` the first copy of each event in `lines`. */
  static of<T>(kind: Kind, lines: Buffer[], work: (batch: LakeBatch) => Promise<T>): Promise<T> {
    return Spool.of(lines, async (spool) => {
      const dated = `"${kind.datedBy}"`;
      // A text column that dates an event holds a month.
      const date = kind.columns[kind.datedBy]?.type === 'text' ? `${dated} || '-01'` : dated;
      const day = `coalesce((${date})::DATE, observed_at::DATE)`;
      const source = spool.source(kind.fields, (type) => READ_AS[type]);
      await spool.query(`CREATE TEMP TABLE batch AS SELECT *, ${day} AS dt, false AS is_held FROM ${source}`);
      await spool.query('DELETE FROM batch WHERE ordinality NOT IN (SELECT min(ordinality) FROM batch GROUP BY event_id)');
      return work(new LakeBatch(kind, spool));
    });
  }

  /** The UTC dates of the events that are not held. */
  days(): Promise<string[]> {
    return this.spool.query(`SELECT strftime(dt, '%Y-%m-%d') FROM batch WHERE NOT is_held GROUP BY dt ORDER BY dt`);
  }

  ids(): Promise<string[]> {
    return this.spool.query('SELECT event_id FROM batch');
  }

  /** The rows of `lake_claims`, given the number of each date's file. They are sorted, so that writers do not deadlock. */
  claims(scope: string, files: Map<string, number>): Promise<Buffer> {
    const values = [...files].map(([day, file]) => `(${sqlText(day)}::DATE, ${file})`).join(', ');
    return this.spool.csv(
      `SELECT ${sqlText(scope)} || event_id, _file FROM batch JOIN (VALUES ${values}) AS files (dt, _file) USING (dt) ORDER BY 1`,
    );
  }

  /** Keeps these events out of the files, and lets all others in. */
  async hold(ids: string[]): Promise<void> {
    await this.spool.query(
      `UPDATE batch SET is_held = NOT is_held WHERE is_held <> (event_id IN ${GIVEN_LIST})`,
      JSON.stringify(ids),
    );
  }

  /** A Parquet file of one date's events, or with true of them all. Without a date, it has no rows. */
  parquet(day: string | boolean = false): Promise<{ body: Buffer; rows: number }> {
    const columns = this.kind.fields.map(({ name, type }) => {
      const column = `"${name}"`;
      return `${type === 'time' ? asInstant(column) : type === 'json' ? `${column}::VARCHAR` : column} AS ${column}`;
    });
    return this.spool.export(
      `SELECT ${columns.join(', ')}, make_timestamptz(${Date.now() * 1000}) AS ingested_at FROM batch
       WHERE ${typeof day === 'string' ? `dt = ${sqlText(day)}::DATE` : day} AND NOT is_held`,
      `${parquetOptions(this.kind)}, ${PARQUET}`,
    );
  }

  /** Removes the events that were in the files of these dates. */
  async removeDays(days: string[]): Promise<void> {
    await this.spool.query(
      `DELETE FROM batch WHERE dt IN (SELECT day::DATE FROM ${GIVEN_LIST} AS given (day)) AND NOT is_held`,
      JSON.stringify(days),
    );
  }

  async remove(ids: string[]): Promise<void> {
    await this.spool.query(`DELETE FROM batch WHERE event_id IN ${GIVEN_LIST}`, JSON.stringify(ids));
  }
}
