import type { Database } from '../backends/database/database.js';
import { groupBy, sum } from '../core/collections.js';
import { explain } from '../core/failure.js';
import { readLags } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import { allStreams, type StatusRow } from '../sources/source.js';
import type { ConfiguredStream } from './stalls.js';

export interface ProblemCount {
  problem: 'gaps' | 'dead_letters';
  source: string;
  count: number;
  latest: string;
}

/** The streams that the config names, whether they have been polled or not. */
export async function readStreams({ sources, checkpoints }: Services): Promise<ConfiguredStream[]> {
  const states = new Map((await checkpoints.states()).map((state) => [`${state.source}/${state.stream}`, state]));
  const named = [...sources.polled].map(async ([source, opened]) =>
    (await allStreams(opened)).map((stream) => states.get(`${source}/${stream}`) ?? { source, stream }),
  );
  return (await Promise.all(named)).flat();
}

/** Counts the open gaps and dead letters of each source, and gives the reason of the latest. */
export function countProblems(database: Database): Promise<ProblemCount[]> {
  const count = (table: string): string =>
    `SELECT '${table}' AS problem, source, count(*),
            (SELECT reason FROM threatweir.open_${table} WHERE source = counted.source ORDER BY observed_at DESC LIMIT 1) AS latest
     FROM threatweir.open_${table} AS counted GROUP BY source`;
  return database.query(`${count('gaps')} UNION ALL ${count('dead_letters')} ORDER BY problem DESC, source`);
}

/** The warning that a source gives for a stream that has been polled, and has never returned a record. */
export function adviceFor(
  { catalog }: Services,
  { source, position, records, cursor = null }: ConfiguredStream,
): string | undefined {
  return position && records === 0 ? catalog.sources[source]?.adviceWhenEmpty?.(cursor) : undefined;
}

function streamRow(services: Services, configured: ConfiguredStream): StatusRow {
  const { source, stream, position, records = 0, polling, succeeded_at, error } = configured;
  const row = (state: StatusRow['state'], detail: string): StatusRow => ({
    part: source,
    name: stream,
    state,
    position,
    records,
    detail,
  });
  if (error) return row('failing', error);
  if (!succeeded_at) return polling ? row('polling', 'Catching up.') : row('waiting', 'No poll has finished yet.');
  if (!position) return row('waiting', 'Its start is still in the future.');
  const advice = adviceFor(services, configured);
  return advice ? row('warning', advice) : row(polling ? 'polling' : 'ok', `Last caught up at ${succeeded_at.toISOString()}.`);
}

/** The rows that the configured sources add of their own, such as a backlog or the state of each appliance. */
export async function readSourceRows({ sources }: Services, streams: ConfiguredStream[]): Promise<StatusRow[]> {
  const rows: StatusRow[] = [];
  for (const [name, { type, options, context }] of sources.types) {
    if (options === undefined || !type.status) continue;
    const positions = streams.filter(({ source }) => source === name).map(({ position }) => position ?? null);
    rows.push(...(await type.status(options, context, positions)));
  }
  return rows;
}

async function sinkRows(services: Services): Promise<StatusRow[]> {
  try {
    const lags = groupBy(await readLags(services), ({ sink }) => sink);
    return [...lags].map(([name, kinds]) => {
      const waiting = kinds.flatMap(({ kind, lag }) => (lag > 0 ? `${lag} ${kind}` : [])).join(', ');
      const detail = waiting && `To be written: ${waiting}.`;
      return { part: 'sink', name, state: 'ok', lag: sum(kinds.map(({ lag }) => lag)), detail };
    });
  } catch (error) {
    return [{ part: 'sink', name: 'all', state: 'failing', detail: explain(error) }];
  }
}

async function problemRows(database: Database): Promise<StatusRow[]> {
  const counts = await countProblems(database);
  return (['gaps', 'dead_letters'] as const).flatMap((part): StatusRow[] => {
    const found = counts.filter(({ problem }) => problem === part);
    if (found.length === 0) return [{ part, name: 'all', state: 'ok', records: 0, detail: '' }];
    return found.map(({ source, count, latest }) => ({
      part,
      name: source,
      state: 'warning',
      records: count,
      detail: `Latest: ${latest}`,
    }));
  });
}

/** The rows of the `status` command. */
export async function readStatus(services: Services): Promise<Required<StatusRow>[]> {
  const streams = await readStreams(services);
  const rows = [
    ...streams.map((stream) => streamRow(services, stream)),
    ...(await readSourceRows(services, streams)),
    ...(await sinkRows(services)),
    ...(await problemRows(services.backends.database)),
  ];
  return rows.map(({ position = null, records = null, lag = null, ...row }) => ({ ...row, position, records, lag }));
}
