import type { Database } from '../backends/database/database.js';
import { describe, errorCode, Failure } from '../core/failure.js';
import type { Kind } from '../records/kind.js';
import { copyNew } from './copy.js';
import { distinctInOrder, type Row } from './row.js';
import type { Batching, Sink } from './sink.js';

/** The SQLSTATEs that blame the data: a bad value, a broken constraint, or too deep a value. 2200H is a sequence that has run out. */
const BAD_DATA = /^(22(?!00H)\w{3}|23\w{3}|54001)$/;

/** SQLSTATE 54000 is a limit of one row, or of the whole server, such as that on transaction ids. Only its text tells which. */
const ROW_LIMIT = /index row|row is too big|too long|jsonb/;

function blamesRow(error: unknown): boolean {
  return BAD_DATA.test(errorCode(error)) || (errorCode(error) === '54000' && ROW_LIMIT.test(describe(error)));
}

export class PostgresSink implements Sink {
  readonly name = 'postgres';
  readonly batching: Batching = { rows: 5000, bytes: 8_000_000, ageMs: 50, concurrency: 2 };

  constructor(private readonly database: Database) {}

  async write(kind: Kind, rows: Row[]): Promise<void> {
    const lines = distinctInOrder(rows).map(({ line }) => `${line}\n`);
    try {
      await copyNew(this.database, `threatweir.${kind.table}`, Object.keys(kind.columns), lines.join(''));
    } catch (error) {
      throw blamesRow(error) ? new Failure('unstorable', `Postgres refuses it: ${describe(error)}`, { cause: error }) : error;
    }
  }
}
