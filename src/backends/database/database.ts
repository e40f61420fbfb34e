import { errorCode } from '../../core/failure.js';

/**
 * Runs SQL. A `bigint` reads as a number, or as a bigint beyond 2^53; `numeric` and `date` read as text; `timestamptz`
 * reads as a Date. Pass JSON as text, cast with `$1::text::jsonb`. An error from Postgres carries its SQLSTATE as `code`.
 * Nothing may rely on a session beyond one transaction, because a pooler may give the next transaction another.
 */
export interface Sql {
  query<Row = Record<string, unknown>>(statement: string, parameters?: unknown[]): Promise<Row[]>;
  /** Runs several statements, without parameters. */
  script(statements: string): Promise<void>;
  /** Loads rows of CSV, without a header, into `target`, which is `table (column, …)`. */
  copy(target: string, rows: Uint8Array): Promise<void>;
}

export interface Table {
  columns: string[];
  rows: unknown[][];
}

export interface Transaction extends Sql {
  /** Runs exactly one statement. The result keeps the order and the names of the columns, including duplicate names. */
  table(statement: string, parameters?: unknown[]): Promise<Table>;
}

export interface Database extends Sql {
  /**
   * Commits if `work` resolves. `work` must query only through `sql`, and must not wait for anything slow, because on PGlite it
   * holds the only connection.
   */
  transaction<T>(work: (sql: Transaction) => Promise<T>): Promise<T>;
}

/** What opening a database gives. */
export interface DatabasePool extends Database {
  /** The same connections, on which a statement is ended after `ms`. `isTimeLimit` recognises the error. */
  withTimeLimit(ms: number): Database;
  close(): Promise<void>;
}

/** The SQLSTATE of a statement that was cancelled. */
export const QUERY_CANCELED = '57014';

export const isTimeLimit = (error: unknown): boolean => errorCode(error) === QUERY_CANCELED;

/** Runs a statement that always gives exactly one row. */
export async function queryRow<Row>(sql: Sql, statement: string, parameters?: unknown[]): Promise<Row> {
  return (await sql.query<Row>(statement, parameters))[0] as Row;
}

/** Whether a write failed because the server is read-only, or the user may only read. */
export const isReadOnly = (error: unknown): boolean => ['25006', '42501'].includes(errorCode(error));

/** One connection, borrowed for a statement or a transaction. This is all that a database implementation has to provide. */
export interface Session extends Omit<Transaction, 'query'> {
  /** Present if the connection cannot keep settings. Then everything runs in a transaction, which starts with these statements. */
  localSettings?: string;
  /** Pass `broken` if the session may be in an unknown state. A broken session is never reused. */
  release(broken: boolean): void;
}

function withQuery({ table, script, copy }: Session): Transaction {
  async function query<Row>(statement: string, parameters?: unknown[]): Promise<Row[]> {
    const { columns, rows } = await table(statement, parameters);
    // Copying one template is several times as fast as building each object from its entries.
    const template = Object.fromEntries(columns.map((column): [string, unknown] => [column, null]));
    return rows.map((row) => {
      const object = { ...template };
      columns.forEach((column, index) => (object[column] = row[index]));
      return object as Row;
    });
  }
  return { query, table, script, copy };
}

/** A database that passes each call to `run`, which decides when and on which database it is made. */
export function delegate(run: <T>(call: (database: Database) => Promise<T>) => Promise<T>): Database {
  return {
    query: (statement, parameters) => run((database) => database.query(statement, parameters)),
    script: (statements) => run((database) => database.script(statements)),
    copy: (target, rows) => run((database) => database.copy(target, rows)),
    transaction: (work) => run((database) => database.transaction(work)),
  };
}

function databaseOn(connect: () => Promise<Session>): Database {
  async function borrow<T>(work: (sql: Transaction) => Promise<T>, atomic = false): Promise<T> {
    const session = await connect();
    const inTransaction = atomic || session.localSettings !== undefined;
    let broken = true;
    try {
      if (inTransaction) await session.script(`BEGIN; ${session.localSettings ?? ''}`);
      const result = await work(withQuery(session));
      if (inTransaction) await session.script('COMMIT');
      broken = false;
      return result;
    } finally {
      // Ending the connection also rolls back its transaction.
      session.release(broken);
    }
  }

  return {
    query: (statement, parameters) => borrow((sql) => sql.query(statement, parameters)),
    script: (statements) => borrow((sql) => sql.script(statements)),
    copy: (target, rows) => borrow((sql) => sql.copy(target, rows)),
    transaction: (work) => borrow(work, true),
  };
}

/** `connect` must give a session that ends each statement after `limitMs`, if that is set. */
export function createDatabase(connect: (limitMs?: number) => Promise<Session>, close: () => Promise<void>): DatabasePool {
  return { ...databaseOn(connect), withTimeLimit: (ms) => databaseOn(() => connect(ms)), close };
}
