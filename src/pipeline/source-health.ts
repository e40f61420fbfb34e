// Each source in plain words, however many streams it has.
import { groupBy, sum } from '../core/collections.js';
import { MINUTE } from '../core/time.js';
import type { Pipeline } from './pipeline.js';
import { RATE_WINDOW, type Rates } from './rates.js';
import type { Lateness, SeenStream, Stalls } from './stalls.js';
import { adviceFor, readBacklogs, readStreams } from './status.js';

const WORST_FIRST = ['stalled', 'failing', 'warning', 'catching_up', 'waiting', 'ok'] as const;
type State = (typeof WORST_FIRST)[number];

/** What is wrong with one or more streams, in the same way. */
interface Trouble {
  state: State;
  /** The first few of `count`. */
  streams: string[];
  count: number;
  problem: string;
  remedy: string | null;
}

export interface SourceHealth {
  source: string;
  state: State;
  summary: string;
  streams: number;
  records: number | null;
  per_minute: number | null;
  /** Of the stream that has waited longest for a success. */
  succeeded_at: Date | null;
  /** The worst few. */
  troubles: Trouble[];
  unlisted_streams: number;
}

type Verdict = Pick<Trouble, 'state' | 'problem' | 'remedy'>;

const MAX_TROUBLES = 5;
const MAX_NAMES = 5;

const REMEDIES = {
  failing: 'It is tried again on its schedule, from where it stopped. `threatweir doctor` tries every connection.',
  hung: 'Run `threatweir doctor`: a poll waits for as long as the topics, the database or the object store is down.',
  unpolled: 'Start `threatweir run` with the role `sources`, or read its log if it is running. It goes on from where it stopped.',
};

function judge(stream: SeenStream, lateness?: Lateness): Verdict {
  const { error, polling, succeeded_at } = stream;
  const stalled = lateness === 'stalled';
  if (error) return { state: stalled ? 'stalled' : 'failing', problem: error, remedy: REMEDIES.failing };
  if (stalled && polling) return { state: 'stalled', problem: 'A poll is under way, and is not moving.', remedy: REMEDIES.hung };
  if (stalled) return { state: 'stalled', problem: 'No process is polling it.', remedy: REMEDIES.unpolled };
  if (lateness || !succeeded_at) return { state: lateness || polling ? 'catching_up' : 'waiting', problem: '', remedy: null };
  const advice = adviceFor(stream);
  return { state: advice ? 'warning' : 'ok', problem: advice ?? '', remedy: null };
}

function summaryOf(state: State, count: number, all: number): string {
  const some = all === 1 ? 'It' : count === all ? `All ${all} streams` : `${count} of ${all} streams`;
  const [is, has] = count === 1 ? ['is', 'has'] : ['are', 'have'];
  return {
    stalled: `${some} ${has} gone too long without a successful poll.`,
    failing: `${some} failed on the last poll.`,
    warning: `${some} ${has} never returned anything.`,
    catching_up: `${some} ${is} still reading the past.`,
    waiting: `${some} ${has} not been polled yet.`,
    ok: all === 1 ? 'Polled on schedule.' : `${some} are polled on schedule.`,
  }[state];
}

function summariseSource(streams: SeenStream[], late: Map<SeenStream, Lateness>): Omit<SourceHealth, 'source' | 'per_minute'> {
  const verdicts = streams
    .map((stream) => ({ stream: stream.stream, ...judge(stream, late.get(stream)) }))
    .sort((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state));
  const state = verdicts[0]?.state ?? 'waiting';
  const troubled = verdicts.filter(({ problem }) => problem);
  const troubles = [...groupBy(troubled, (verdict) => `${verdict.state} ${verdict.problem}`).values()]
    .slice(0, MAX_TROUBLES)
    .flatMap((alike) =>
      alike.slice(0, 1).map(({ stream, ...verdict }) => ({
        ...verdict,
        streams: alike.slice(0, MAX_NAMES).map((one) => one.stream),
        count: alike.length,
      })),
    );
  const successes = streams.flatMap(({ succeeded_at }) => succeeded_at?.getTime() ?? []);
  return {
    state,
    summary: summaryOf(state, verdicts.filter((verdict) => verdict.state === state).length, streams.length),
    streams: streams.length,
    records: sum(streams.map(({ records = 0 }) => records)),
    succeeded_at: successes.length > 0 ? new Date(Math.min(...successes)) : null,
    troubles,
    unlisted_streams: troubled.length - sum(troubles.map(({ count }) => count)),
  };
}

/** Callbacks have no stream, so they are known only by the reports and the files that they left. */
async function callbackHealth({ backends: { database } }: Pipeline): Promise<SourceHealth> {
  const [recent] = await database.query<{ count: number; latest: Date | null }>(
    `WITH reports AS (
       SELECT task_key, raw_ref, observed_at FROM threatweir.worker_task_snapshots
       WHERE submitted > now() - make_interval(secs => $1) AND starts_with(raw_ref, 'raw/worker_callback/'))
     SELECT count(*) + (SELECT count(*) FROM reports JOIN threatweir.worker_file_snapshots USING (task_key, raw_ref)) AS count,
       max(observed_at) AS latest
     FROM reports`,
    [RATE_WINDOW],
  );
  return {
    source: 'worker_callback',
    state: recent?.count ? 'ok' : 'waiting',
    summary: recent?.count ? 'Workers are sending their reports.' : 'No report of a file submitted in the last 10 minutes.',
    streams: 0,
    records: null,
    per_minute: ((recent?.count ?? 0) * MINUTE) / RATE_WINDOW,
    succeeded_at: recent?.latest ?? null,
    troubles: [],
    unlisted_streams: 0,
  };
}

export async function readSourceHealth(pipeline: Pipeline, stalls: Stalls, rates: Rates): Promise<SourceHealth[]> {
  const { sources } = pipeline.sources;
  const streams = await readStreams(sources, pipeline.streams);
  const late = stalls.find(streams);
  const backlogs = await readBacklogs(sources, streams);
  const polled = [...groupBy(streams, ({ source }) => source)].map(([source, own]): SourceHealth => {
    const health = summariseSource(own, late);
    const backlog = health.state === 'ok' ? backlogs.find(({ name, lag }) => name === source && lag) : undefined;
    return {
      source,
      ...health,
      ...(backlog && { state: backlog.state === 'warning' ? 'warning' : 'ok', summary: backlog.detail }),
      per_minute: rates.perMinute(source, health.records ?? 0),
    };
  });
  return pipeline.config.sources.worker_callback ? [...polled, await callbackHealth(pipeline)] : polled;
}
