import type { Database, Sql } from '../backends/database/database.js';
import { describe, errorCode, Failure } from '../core/failure.js';
import { free } from '../core/free.js';
import { cleanJsonText, stringifyJson } from '../core/json.js';
import { deleteAbandonedScratch } from '../core/scratch.js';
import type { ColumnType } from '../records/columns.js';
import { deadLetters } from '../records/dead-letter.js';
import type { Event, Kind } from '../records/kind.js';
import { copyNew } from './copy.js';
import type { Batching, Sink } from './sink.js';
import { Spool } from './spool.js';

/** The SQLSTATEs that blame the data: a bad value, a broken constraint, or too deep a value. 2200H is a sequence that has run out. */
const BAD_DATA = /^(22(?!00H)\w{3}|23\w{3}|54001)$/;

/** SQLSTATE 54000 is a limit of one row, or of the whole server, such as that on transaction ids. Only its text tells which. */
const ROW_LIMIT = /index row|row is too big|too long|jsonb/;

/** Another producer's message may have any text in `raw_ref`, even one that is too long for an index. */
const RAW_REF = /^raw\/[!-~]{1,500}$/;

function blamesRow(error: unknown): boolean {
  return BAD_DATA.test(errorCode(error)) || (errorCode(error) === '54000' && ROW_LIMIT.test(describe(error)));
}

/** Each value keeps the spelling that it has in its message, which Postgres reads. */
const readAs = (type: ColumnType): string => (type === 'json' ? 'JSON' : 'VARCHAR');

/** The rows are in the order of their ids, since writers that lock rows in one order do not deadlock. A first copy comes first. */
function toCsv({ fields }: Kind, lines: Buffer[]): Promise<Buffer> {
  return Spool.of(lines, (spool) =>
    spool.csv(`SELECT * EXCLUDE (ordinality) FROM ${spool.source(fields, readAs)} ORDER BY event_id, ordinality`),
  );
}

export class PostgresSink implements Sink {
  readonly name = 'postgres';
  readonly batching: Batching = { rows: 10_000, bytes: 6_000_000, ageMs: 50, concurrency: 3 };

  constructor(private readonly database: Database) {}

  async write(kind: Kind, lines: Buffer[]): Promise<void> {
    const rows = await toCsv(kind, lines);
    try {
      await copyNew(this.database, `threatweir.${kind.table}`, Object.keys(kind.columns), rows);
      free([rows]);
    } catch (error) {
      throw blamesRow(error) ? new Failure('unstorable', `Postgres refuses it: ${describe(error)}`, { cause: error }) : error;
    }
  }

  /** Release 0.1.0 may have rejected the record for a bad optional field, so its page is to be read again. */
  async onUnchecked(kind: Kind, { raw_ref, event_id }: Event): Promise<void> {
    if (kind !== deadLetters || !RAW_REF.test(raw_ref)) return;
    await this.database.query('INSERT INTO threatweir.reread_queue VALUES ($1, $2) ON CONFLICT DO NOTHING', [raw_ref, event_id]);
  }

  prune(): Promise<void> {
    return deleteAbandonedScratch();
  }
}

/** Inserts a few events within a transaction. Those that the table holds already are left unchanged. */
export async function insertEvents(sql: Sql, { table, fields }: Kind, events: Event[]): Promise<void> {
  const columns = fields.map(({ name }) => `"${name}"`).join(', ');
  await sql.query(
    `INSERT INTO threatweir.${table} (${columns})
     SELECT ${columns} FROM jsonb_populate_recordset(NULL::threatweir.${table}, $1::text::jsonb) ORDER BY event_id ON CONFLICT DO NOTHING`,
    [cleanJsonText(stringifyJson(events))],
  );
}
