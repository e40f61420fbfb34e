import type { Database } from '../backends/database/database.js';
import { describe, errorCode, Failure } from '../core/failure.js';
import type { Kind } from '../records/kind.js';
import { copyNew } from './copy.js';
import { distinctInOrder, type Row } from './row.js';
import type { Batching, Sink } from './sink.js';

/** SQLSTATE classes that blame the data: a bad value, a broken constraint, something past a limit of Postgres. */
const UNSTORABLE = /^(22|23|54)\w{3}$/;

export class PostgresSink implements Sink {
  readonly name = 'postgres';
  readonly batching: Batching = { rows: 5000, bytes: 8_000_000, ageMs: 50, concurrency: 2 };

  constructor(private readonly database: Database) {}

  async write(kind: Kind, rows: Row[]): Promise<void> {
    const lines = distinctInOrder(rows).map(({ line }) => `${line}\n`);
    try {
      await copyNew(this.database, `threatweir.${kind.table}`, Object.keys(kind.columns), lines.join(''));
    } catch (error) {
      throw UNSTORABLE.test(errorCode(error)) ? new Failure('unstorable', `Postgres refuses it: ${describe(error)}`) : error;
    }
  }
}
