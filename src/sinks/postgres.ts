import type { Database } from '../backends/database/database.js';
import { describe, errorCode, Failure } from '../core/failure.js';
import { stringifyJson } from '../core/json.js';
import type { Event, Kind } from '../records/kind.js';
import { distinctInOrder, type Batching, type Sink } from './sink.js';

const UNIQUE_VIOLATION = '23505';

/** SQLSTATE classes that blame the data: a bad value, a broken constraint, something past a limit of Postgres. */
const UNSTORABLE = /^(22|23|54)\w{3}$/;

const SPECIAL = /[\\\t\n\r]/;
const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

function escape(text: string): string {
  return SPECIAL.test(text) ? text.replace(new RegExp(SPECIAL, 'g'), (character) => ESCAPES[character] ?? character) : text;
}

function copyText(kind: Kind, events: Event[]): string {
  const columns = Object.entries(kind.columns);
  const line = (event: Event): string =>
    columns
      .map(([name, { type }]) => {
        const value = event[name];
        return value === null ? '\\N' : escape(type === 'json' ? stringifyJson(value) : `${value as string}`);
      })
      .join('\t');
  return events.map((event) => `${line(event)}\n`).join('');
}

export class PostgresSink implements Sink {
  readonly name = 'postgres';
  readonly batching: Batching = { rows: 5000, bytes: 8_000_000, ageMs: 50, concurrency: 2 };

  constructor(private readonly database: Database) {}

  async write(kind: Kind, events: Event[]): Promise<void> {
    try {
      await this.load(kind, copyText(kind, distinctInOrder(events)));
    } catch (error) {
      throw UNSTORABLE.test(errorCode(error)) ? new Failure('unstorable', `Postgres refuses it: ${describe(error)}`) : error;
    }
  }

  /** Most batches are wholly new, and a plain COPY loads those twice as fast as an insert that looks for conflicts. */
  private async load(kind: Kind, rows: string): Promise<void> {
    const table = `threatweir.${kind.table}`;
    const columns = Object.keys(kind.columns)
      .map((name) => `"${name}"`)
      .join(', ');
    try {
      await this.database.copy(`${table} (${columns})`, rows);
    } catch (error) {
      if (errorCode(error) !== UNIQUE_VIOLATION) throw error;
      await this.database.transaction(async (sql) => {
        await sql.script(`CREATE TEMPORARY TABLE incoming ON COMMIT DROP AS SELECT ${columns} FROM ${table} WITH NO DATA`);
        await sql.copy(`incoming (${columns})`, rows);
        await sql.script(`INSERT INTO ${table} (${columns}) SELECT ${columns} FROM incoming ON CONFLICT DO NOTHING`);
      });
    }
  }
}
