// Makes sightings of the lake's events, with the same SQL that makes them of Postgres's own.
import { groupBy } from '../../core/collections.js';
import { POSTGRES } from '../../views/dialects.js';
import { SIGHTING_VIEWS } from '../../views/sightings.js';

export interface PastEvent {
  /** The table that Postgres would hold it in. */
  table: string;
  id: string;
  /** As in a sighting. */
  subject: string;
  json: string;
}

/** Resolves to the events that have each hash or URL, and that only the lake holds. A value without any may be left out. */
export type History = (values: string[]) => Promise<Map<string, PastEvent[]>>;

/** A view of sightings over these events alone, and the parameter that has to be passed as `$2`. */
export function viewOf(view: keyof typeof SIGHTING_VIEWS, events: PastEvent[]): { from: string; parameter: string } {
  const relation = (table: string): string =>
    `jsonb_populate_recordset(NULL::threatweir.${table}, $2::text::jsonb -> '${table}')`;
  const byTable = groupBy(new Map(events.map((event) => [`${event.table} ${event.id}`, event])).values(), ({ table }) => table);
  const lists = Array.from(byTable, ([table, own]) => `"${table}":[${own.map(({ json }) => json).join()}]`);
  return { from: `(${SIGHTING_VIEWS[view]({ ...POSTGRES, relation })}) AS past`, parameter: `{${lists.join()}}` };
}
