// A view is declared once, as a function from a dialect to its SELECT. The migrations hold what that gives for Postgres.
import type { Kind } from '../records/kind.js';
import type { Dialect } from './dialects.js';

export type View = (sql: Dialect) => string;

/** By name. A view comes after those that it reads. */
export type Views = Record<string, View>;

/** The columns of a kind's table in Postgres. The lake has `dt` too, so `*` would give more there. */
export function columnsOf(sql: Dialect, { fields }: Kind): string {
  return [...fields.map(({ name }) => sql.quote(name)), 'ingested_at'].join(', ');
}

/** A condition on the row `alias`: that no row of its table with the same `subject` is later by `time`. Only those that meet `among` count. */
export function isLatest(sql: Dialect, { table }: Kind, alias: string, subject: string[], time: string, among?: string): string {
  return `NOT EXISTS (
  SELECT 1 FROM ${sql.relation(table)} AS later
  WHERE ${subject.map((name) => `later.${name} = ${alias}.${name}`).join(' AND ')}${among ? ` AND ${among}` : ''}
    AND (later.${time}, later.event_id) > (${alias}.${time}, ${alias}.event_id))`;
}
