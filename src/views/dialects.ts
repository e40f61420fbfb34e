// What the views need that each engine spells differently. Outside Postgres and DuckDB, JSON is text.
import type { ColumnType } from '../records/columns.js';

export interface Dialect {
  types: Record<ColumnType, string>;
  now: string;
  /** Whether the engine has indexes and triggers. Only Postgres does. */
  hasIndexes: boolean;
  /** The date in UTC on which the task of the row `alias` was submitted. */
  day(alias: string): string;
  quote(name: string): string;
  /** A table or a view, by its name in Postgres. */
  relation: (name: string) => string;
  /** An aggregate: the first value that is not null, of the rows that meet `filter`, in the order of keys that are never null there. */
  first(value: string, order: { keys: string[]; descending?: boolean; filter?: string }): string;
  /** An aggregate: the least text, by its bytes. */
  leastText(value: string): string;
  /** An aggregate: the distinct texts as a JSON list, sorted by their bytes. */
  jsonList(value: string): string;
  /** A member of a JSON object. JSON's null becomes SQL's. */
  member(json: string, name: string, type: ColumnType): string;
  /** An object of texts with sorted keys, without one of them. */
  without(json: string, name: string): string;
  /** The length of an object of texts as Postgres prints it, with a space after each colon and comma. */
  printedLength(json: string): string;
  contains(list: string, value: string): string;
  /** Joins the rows of a view that meet a condition on an indexed column. */
  joinView(view: string, alias: string, column: string, value: string): string;
}

const doubleQuoted = (name: string): string => `"${name}"`;

function orderBy({ keys, descending }: Parameters<Dialect['first']>[1]): string {
  return `ORDER BY ${keys.map((key) => (descending ? `${key} DESC` : key)).join(', ')}`;
}

/** What the lake's engines have in common. */
const LAKE = {
  hasIndexes: false,
  day: (alias) => `${alias}.dt`,
  quote: doubleQuoted,
  relation: (name) => name,
  first(value, { keys, descending, filter }) {
    const key = keys.length === 1 ? keys.join() : `(${keys.join(', ')})`;
    const counts = `${value} IS NOT NULL${filter ? ` AND ${filter}` : ''}`;
    return `${descending ? 'max' : 'min'}_by(CASE WHEN ${counts} THEN ${value} END, CASE WHEN ${counts} THEN ${key} END)`;
  },
  leastText: (value) => `min(${value})`,
  printedLength: (json) => `length(replace(replace(${json}, '":', '": '), '","', '", "'))`,
  joinView: (view, alias, column, value) => `JOIN ${view} AS ${alias} ON ${alias}.${column} = ${value}`,
} satisfies Partial<Dialect>;

const SIMPLE_TYPES = { integer: 'bigint', double: 'double', boolean: 'boolean', date: 'date' };

export const POSTGRES: Dialect = {
  types: { ...SIMPLE_TYPES, double: 'double precision', text: 'text', json: 'jsonb', time: 'timestamptz' },
  now: 'now()',
  hasIndexes: true,
  day: (alias) => `(${alias}.submitted AT TIME ZONE 'UTC')::date`,
  quote: doubleQuoted,
  relation: (name) => `threatweir.${name}`,
  first: (value, order) =>
    `threatweir.first_known(${value} ${orderBy(order)})${order.filter ? ` FILTER (WHERE ${order.filter})` : ''}`,
  leastText: (value) => `min(${value} COLLATE "C") COLLATE "default"`,
  jsonList: (value) => `jsonb_agg(DISTINCT ${value} COLLATE "C")`,
  member: (json, name, type) =>
    type === 'json' ? `nullif(${json} -> '${name}', 'null')` : `(${json} ->> '${name}')::${POSTGRES.types[type]}`,
  without: (json, name) => `${json} - '${name}'`,
  printedLength: (json) => `length(${json}::text)`,
  contains: (list, value) => `${value} = ANY (${list})`,
  // OFFSET makes Postgres work the view out for one value at a time, instead of for all its rows.
  joinView: (view, alias, column, value) =>
    `CROSS JOIN LATERAL (SELECT * FROM ${view} WHERE ${column} = ${value} OFFSET 0) AS ${alias}`,
};

export const DUCKDB: Dialect = {
  ...LAKE,
  types: { ...SIMPLE_TYPES, text: 'varchar', json: 'json', time: 'timestamptz' },
  now: 'now()',
  jsonList: (value) => `to_json(list_sort(list(DISTINCT ${value})))`,
  member: (json, name, type) =>
    type === 'json' ? `nullif(${json} -> '${name}', 'null')` : `(${json} ->> '${name}')::${DUCKDB.types[type]}`,
  without: (json, name) => `json_merge_patch(${json}, '{"${name}": null}')`,
  contains: (list, value) => `list_contains(${list}, ${value})`,
};

export const SPARK: Dialect = {
  ...LAKE,
  types: { ...SIMPLE_TYPES, text: 'string', json: 'string', time: 'timestamp' },
  now: 'current_timestamp()',
  quote: (name) => `\`${name}\``,
  jsonList: (value) => `to_json(array_sort(collect_set(${value})))`,
  member: (json, name, type) => `CAST(from_json(${json}, 'map<string, string>')['${name}'] AS ${SPARK.types[type]})`,
  without: (json, name) => `to_json(map_filter(from_json(${json}, 'map<string, string>'), (k, v) -> k <> '${name}'))`,
  contains: (list, value) => `array_contains(${list}, ${value})`,
};

function trinoDialect(time: string): Dialect {
  const types = { ...SIMPLE_TYPES, text: 'varchar', json: 'varchar', time };
  return {
    ...LAKE,
    types,
    now: `CAST(current_timestamp AT TIME ZONE 'UTC' AS ${time})`,
    jsonList: (value) => `json_format(CAST(array_sort(array_agg(DISTINCT ${value})) AS json))`,
    member(json, name, type) {
      if (type === 'json') return `nullif(json_format(json_extract(${json}, '$.${name}')), 'null')`;
      const text = `json_extract_scalar(${json}, '$.${name}')`;
      return `CAST(${type === 'time' ? `from_iso8601_timestamp(${text})` : text} AS ${types[type]})`;
    },
    without: (json, name) =>
      `json_format(CAST(map_filter(CAST(json_parse(${json}) AS map(varchar, varchar)), (k, v) -> k <> '${name}') AS json))`,
    contains: (list, value) => `contains(${list}, ${value})`,
  };
}

export const TRINO = trinoDialect('timestamp(6) with time zone');

/** Athena runs Trino's SQL, but its views cannot have a column with a time zone. Their times are UTC, in milliseconds. */
export const ATHENA = trinoDialect('timestamp');
