// Reads what a deployment holds. Tables and lakes are both given as an object with the rows of each table, view or kind.
import { expect } from 'vitest';
import { groupBy } from '../../src/core/collections.js';
import { parseJson, stringifyJson } from '../../src/core/json.js';
import { queryLake } from '../support/lake.js';

const COLUMNS = `SELECT table_name AS relation, table_type = 'VIEW' AS is_view, column_name AS name
  FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
  WHERE table_schema = 'threatweir' ORDER BY table_name, ordinal_position`;

/** The columns of the kinds' tables and of every public view. The rest is bookkeeping, which a release may rearrange. */
export async function readColumns({ rows }, kinds) {
  const columns = await rows('query', COLUMNS);
  return columns.filter(
    ({ relation, is_view }) => (is_view && !relation.endsWith('_sightings')) || kinds.some(({ table }) => table === relation),
  );
}

/** Reads only `columns`, so that what a later release adds makes no difference. */
export async function readTables({ rows }, columns) {
  const relations = [...groupBy(columns, ({ relation }) => relation)];
  const selects = relations.map(([relation, own]) => {
    const chosen = `SELECT ${own.map(({ name }) => `"${name}"`)} FROM ${relation}`;
    return `SELECT '${relation}' AS relation, coalesce(jsonb_agg(chosen), '[]')::text AS rows FROM (${chosen}) AS chosen`;
  });
  const found = await rows('query', selects.join(' UNION ALL '));
  return Object.fromEntries(found.map(({ relation, rows }) => [relation, parseJson(rows)]));
}

/** Reads the lake as its users do, with DuckDB. Given an `earlier` reading, it reads only the columns that are in that. */
export function readLake({ withBackends }, kinds, earlier, query = queryLake) {
  return withBackends(async ({ objects }) => {
    const lake = {};
    for (const { name } of kinds) {
      const columns = earlier ? Object.keys(earlier[name][0]).map((column) => `"${column}"`) : '*';
      const found = await query(objects, name, `SELECT to_json(chosen) AS row FROM (SELECT ${columns} FROM lake) AS chosen`);
      lake[name] = found.map(({ row }) => parseJson(row));
    }
    return lake;
  });
}

/** What the commands show of a closed month, of the indicators and of the allow-list. */
export async function readReports({ rows, output }, month) {
  const [statements, stix, allowed] = await Promise.all([
    rows('billing', 'report', '--month', month),
    output('export', '--format', 'stix', '--include-private'),
    rows('allow', 'list'),
  ]);
  const indicators = JSON.parse(stix).objects.filter(({ type }) => type === 'indicator');
  return { statements, indicatorIds: indicators.map(({ id }) => id).sort(), allowed };
}

/** The items of `list` that `other` lacks. An item that `list` has twice, and `other` once, is among them once. */
export function without(list, other) {
  const unmatched = groupBy(other, stringifyJson);
  return list.filter((item) => !unmatched.get(stringifyJson(item))?.pop());
}

/** Fails unless every row of `before` is in `after`, unchanged, and returns the rows that `after` has beside those. */
export function expectKept(where, before, after) {
  const added = {};
  for (const [name, rows] of Object.entries(before)) {
    added[name] = without(after[name], rows);
    const [lost] = without(rows, after[name]);
    const changed = lost?.event_id && added[name].find(({ event_id }) => event_id === lost.event_id);
    if (changed) expect(changed, `A row of ${name} in ${where} has changed`).toEqual(lost);
    expect(lost, `A row of ${name} in ${where} has changed or gone`).toBeUndefined();
  }
  return added;
}
