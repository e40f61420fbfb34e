// How far back the sources of indicators have been read. A search that finds nothing is a claim only about that time.
import type { Sql } from '../backends/database/database.js';
import { isAhead } from '../core/time.js';
import { inAnyScope } from '../pipeline/polling/checkpoints.js';

export interface Reach {
  source: 'family_feed' | 'url_notifications';
  /** All the streams of the source have been read from this time on. */
  since: Date;
}

/** The sources that reach less far back than an indicator stays active, which is `activeFor` seconds. */
export async function shortReaches(sql: Sql, activeFor: number): Promise<Reach[]> {
  const reaches = await sql.query<Reach>(
    `SELECT regexp_replace(source, '^.*:', '') AS source, max(since) AS since FROM threatweir.streams
     WHERE since IS NOT NULL AND ${inAnyScope('(family_feed|url_notifications)')} GROUP BY 1 ORDER BY 1`,
  );
  return reaches.filter(({ since }) => isAhead(since.getTime() / 1000, Date.now() / 1000 - activeFor));
}

export function describeReach({ source, since }: Reach): string {
  const subjects = source === 'family_feed' ? 'files' : 'URLs';
  return `${source} reaches back only to ${since.toISOString()}, so older ${subjects} are not found. \`threatweir backfill ${source}\` reads further back.`;
}
