/**
 * Runs SQL. A `bigint` reads as a number, or as a bigint beyond 2^53; `numeric` and `date` read as text; `timestamptz`
 * reads as a Date. Pass JSON as text, cast with `$1::text::jsonb`. An error from Postgres carries its SQLSTATE as `code`.
 */
export interface Sql {
  query<Row = Record<string, unknown>>(statement: string, parameters?: unknown[]): Promise<Row[]>;
  /** Runs several statements, without parameters. */
  script(statements: string): Promise<void>;
  /** Loads rows in the text format of COPY into `target`, which is `table (column, …)`. */
  copy(target: string, rows: string): Promise<void>;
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
  close(): Promise<void>;
}

/** One connection, borrowed for a statement or a transaction. This is all that a database implementation has to provide. */
export interface Session extends Omit<Transaction, 'query'> {
  /** Pass `broken` if the session may be in an unknown state. A broken session is never reused. */
  release(broken: boolean): void;
}

function withQuery({ table, script, copy }: Session): Transaction {
  async function query<Row>(statement: string, parameters?: unknown[]): Promise<Row[]> {
    const { columns, rows } = await table(statement, parameters);
    return rows.map((row) => Object.fromEntries(columns.map((column, index) => [column, row[index]])) as Row);
  }
  return { query, table, script, copy };
}

export function createDatabase(connect: () => Promise<Session>, close: () => Promise<void>): Database {
  async function borrow<T>(work: (sql: Transaction) => Promise<T>): Promise<T> {
    const session = await connect();
    let broken = true;
    try {
      const result = await work(withQuery(session));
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
    transaction: (work) =>
      borrow(async (sql) => {
        await sql.script('BEGIN');
        const result = await work(sql);
        await sql.script('COMMIT');
        return result;
      }),
    close,
  };
}
