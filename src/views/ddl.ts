// The statements that give an engine the lake's tables and the views, under their names in Postgres.
import { parquetSource } from '../backends/duckdb.js';
import type { Kind } from '../records/kind.js';
import { DATE_COLUMN, lakeColumns } from '../sinks/lake/layout.js';
import { DUCKDB, type Dialect } from './dialects.js';
import { VIEWS } from './index.js';

/** `sourceOf` gives what follows FROM for a kind, and `create` what precedes a view's name. */
export function lakeViews(
  sql: Dialect,
  kinds: Kind[],
  sourceOf: (kind: Kind) => string,
  create = 'CREATE OR REPLACE VIEW',
): string[] {
  function tableOf(kind: Kind): string {
    const columns = [...lakeColumns(kind), DATE_COLUMN].map(({ name, type }) =>
      // These are the types that an engine may have in another form than the lake does.
      type === 'json' || type === 'time'
        ? `CAST(${sql.quote(name)} AS ${sql.types[type]}) AS ${sql.quote(name)}`
        : sql.quote(name),
    );
    return `SELECT ${columns.join(', ')}\nFROM ${sourceOf(kind)}`;
  }
  const selects = [
    ...kinds.map((kind) => [kind.table, tableOf(kind)]),
    ...Object.entries(VIEWS).map(([name, view]) => [name, view(sql)]),
  ];
  return selects.map(([name = '', select]) => `${create} ${sql.relation(name)} AS\n${select}`);
}

/** DuckDB's source for a kind's files, by their paths or patterns. It has all the kind's columns, even if no file does. */
export function filesSource(kind: Kind, paths: string[]): string {
  const columns = [...lakeColumns(kind), DATE_COLUMN].map(
    ({ name, type }) => `NULL::${DUCKDB.types[type === 'json' ? 'text' : type]} AS "${name}"`,
  );
  const files = `FROM ${parquetSource(paths, "union_by_name = true, hive_partitioning = true, hive_types = {'dt': DATE}")} UNION ALL BY NAME `;
  return `(${paths.length > 0 ? files : ''}SELECT ${columns.join(', ')} WHERE false)`;
}
