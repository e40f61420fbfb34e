import { describe, errorCode, Failure } from '../../core/failure.js';
import { isTimeLimit, type DatabasePool, type Table } from './database.js';

export const MAX_QUERY_ROWS = 1_000_000;

/**
 * Runs one user-supplied statement that returns rows. A cursor accepts only SELECT, VALUES and TABLE, which rules out SET and
 * COPY TO a file. The read-only transaction stops functions that write, and the statement is rolled back in any case.
 */
export async function readOnlyQuery(database: DatabasePool, statement: string, limitMs: number): Promise<Table> {
  try {
    return await database.withTimeLimit(limitMs).transaction(async (sql) => {
      await sql.script('SET TRANSACTION READ ONLY; SAVEPOINT untouched');
      const isExplainOrShow = /^\s*(explain|show)\b/i.test(statement);
      if (!isExplainOrShow) await sql.table(`DECLARE answer NO SCROLL CURSOR FOR ${statement}`);
      const table = await sql.table(isExplainOrShow ? statement : `FETCH ${MAX_QUERY_ROWS + 1} FROM answer`);
      if (table.rows.length > MAX_QUERY_ROWS) {
        throw new Failure('too_large', `The query returns more than ${MAX_QUERY_ROWS} rows`, {
          remedy: 'Add a LIMIT, or read the lake.',
        });
      }
      await sql.script('ROLLBACK TO untouched');
      return table;
    });
  } catch (error) {
    if (isTimeLimit(error)) {
      throw new Failure('refused', `The query was cancelled, or reached its time limit of ${limitMs / 1000} s`, {
        remedy: 'Narrow it, or allow more with --timeout.',
        cause: error,
      });
    }
    if (!/^(0A|25|42)/.test(errorCode(error))) throw error;
    throw new Failure('refused', describe(error), {
      remedy: 'query is read-only: it takes one SELECT, EXPLAIN or SHOW, on the tables of the schema threatweir.',
      cause: error,
    });
  }
}
