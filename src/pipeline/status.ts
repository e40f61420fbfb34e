import type { Database } from '../backends/database/database.js';
import type { Config } from '../config/index.js';
import { groupBy, sum } from '../core/collections.js';
import { describe } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { redact } from '../core/secrets.js';
import { SOURCES } from '../sources/index.js';
import { allStreams, type Source } from '../sources/source.js';
import type { Backends } from './backends.js';
import { readFleet } from './fleet.js';
import { readLags } from './sinks.js';
import { openSources } from './sources.js';
import type { SeenStream } from './stalls.js';
import { Streams } from './streams.js';

export interface StatusRow {
  part: string;
  name: string;
  state: 'ok' | 'polling' | 'waiting' | 'warning' | 'failing';
  /** The time up to which a stream has been read. */
  position: Date | null;
  records: number | null;
  lag: number | null;
  detail: string;
}

export interface ProblemCount {
  problem: 'gaps' | 'dead_letters';
  source: string;
  count: number;
  latest: string;
}

/** The streams that the config names, whether they have been polled or not. */
export async function readStreams(sources: Map<string, Source>, streams: Streams): Promise<SeenStream[]> {
  const states = new Map((await streams.states()).map((state) => [`${state.source}/${state.stream}`, state]));
  const named = [...sources].map(async ([source, opened]) =>
    (await allStreams(opened)).map((stream) => states.get(`${source}/${stream}`) ?? { source, stream }),
  );
  return (await Promise.all(named)).flat();
}

export function countProblems(database: Database): Promise<ProblemCount[]> {
  const count = (table: string): string =>
    `SELECT '${table}' AS problem, source, count(*),
            (SELECT reason FROM threatweir.open_${table} WHERE source = counted.source ORDER BY observed_at DESC LIMIT 1) AS latest
     FROM threatweir.open_${table} AS counted GROUP BY source`;
  return database.query(`${count('gaps')} UNION ALL ${count('dead_letters')} ORDER BY problem DESC, source`);
}

function row(part: string, name: string, state: StatusRow['state'], facts: Partial<StatusRow>): StatusRow {
  return { part, name, state, position: null, records: null, lag: null, detail: '', ...facts };
}

/** What its source has to say about a stream that has been read, and has never brought a record. */
export function adviceFor({ source, position, records, cursor = null }: SeenStream): string | undefined {
  return position && records === 0 ? SOURCES[source]?.adviceWhenEmpty?.(cursor) : undefined;
}

function streamRow(seen: SeenStream): StatusRow {
  const { source, stream, position = null, records = 0, polling, succeeded_at, error } = seen;
  const at = (state: StatusRow['state'], detail: string): StatusRow => row(source, stream, state, { position, records, detail });
  if (error) return at('failing', error);
  if (!succeeded_at) return polling ? at('polling', 'Catching up.') : at('waiting', 'No poll has finished yet.');
  if (!position) return at('waiting', 'Its start is still in the future.');
  const advice = adviceFor(seen);
  return advice ? at('warning', advice) : at(polling ? 'polling' : 'ok', `Last caught up at ${succeeded_at.toISOString()}.`);
}

/** What waits for the sources that have a backlog, as of their last poll. */
export async function readBacklogs(sources: Map<string, Source>, streams: SeenStream[]): Promise<StatusRow[]> {
  const rows: StatusRow[] = [];
  for (const { source, position } of streams) {
    const backlog = await sources.get(source)?.backlog?.(position ? position.getTime() / 1000 : undefined);
    if (backlog)
      rows.push(row('backlog', source, backlog.stalled ? 'warning' : 'ok', { lag: backlog.waiting, detail: backlog.detail }));
  }
  return rows;
}

async function sinkRows(backends: Backends): Promise<StatusRow[]> {
  try {
    const lags = groupBy(await readLags(backends), ({ sink }) => sink);
    return [...lags].map(([sink, kinds]) => {
      const detail = kinds.flatMap(({ kind, lag }) => (lag > 0 ? `${lag} ${kind}` : [])).join(', ');
      return row('sink', sink, 'ok', { lag: sum(kinds.map(({ lag }) => lag)), detail: detail && `To be written: ${detail}.` });
    });
  } catch (error) {
    return [row('sink', 'all', 'failing', { detail: redact(describe(error)) })];
  }
}

export async function readStatus(config: Config, backends: Backends, log: Log): Promise<StatusRow[]> {
  const configured = openSources(config, backends.database, { log });
  await configured.close();
  const streams = await readStreams(configured.sources, new Streams(backends.database, config.takeover));
  const counts = await countProblems(backends.database);
  const problems = (['gaps', 'dead_letters'] as const).flatMap((part) => {
    const found = counts.filter(({ problem }) => problem === part);
    if (found.length === 0) return [row(part, 'all', 'ok', { records: 0 })];
    return found.map(({ source, count, latest }) =>
      row(part, source, 'warning', { records: count, detail: `Latest: ${latest}` }),
    );
  });
  const fleet = (await readFleet(config, backends.database)).map(({ worker, state, sampled_at, detail }) =>
    row('fleet', worker, state, { position: sampled_at, detail }),
  );
  return [
    ...streams.map(streamRow),
    ...(await readBacklogs(configured.sources, streams)),
    ...fleet,
    ...(await sinkRows(backends)),
    ...problems,
  ];
}
