// Reads and judges the configured streams.
import type { Services } from '../pipeline/services.js';
import { allStreams, type StatusRow } from '../sources/source.js';
import type { ConfiguredStream, Lateness, Stalls } from './stalls.js';

export const WORST_FIRST = ['stalled', 'failing', 'warning', 'catching_up', 'waiting', 'ok'] as const;
export type StreamCondition = (typeof WORST_FIRST)[number];

interface Judgement {
  state: StreamCondition;
  problem: string;
  remedy: string | null;
}

export type JudgedStream = ConfiguredStream & Judgement;

const REMEDIES = {
  failing: 'It is tried again on its schedule, from where it stopped. `threatweir doctor` tries every connection.',
  hung: 'Run `threatweir doctor`: the service does not answer, or the poll waits for the topics, the database or the object store.',
  unpolled: 'Start `threatweir run` with the role `sources`, or read its log if it is running. It goes on from where it stopped.',
};

/** The streams that the config names, whether they have been polled or not. */
async function configuredStreams({ sources, checkpoints }: Services): Promise<ConfiguredStream[]> {
  const states = new Map((await checkpoints.states()).map((state) => [`${state.source}/${state.stream}`, state]));
  const named = [...sources.polled].map(async ([source, opened]) =>
    (await allStreams(opened)).map((stream) => ({
      source,
      stream,
      ...states.get(`${source}/${stream}`),
      isDiscovered: !opened.streams.includes(stream),
    })),
  );
  return (await Promise.all(named)).flat();
}

function judgeStream({ catalog }: Services, stream: ConfiguredStream, lateness?: Lateness): Judgement {
  const { source, error, polling, succeeded_at, position, records, cursor = null } = stream;
  const stalled = lateness === 'stalled';
  if (error) return { state: stalled ? 'stalled' : 'failing', problem: error, remedy: REMEDIES.failing };
  if (stalled && polling) return { state: 'stalled', problem: 'A poll is under way, and is not moving.', remedy: REMEDIES.hung };
  if (stalled) return { state: 'stalled', problem: 'No process is polling it.', remedy: REMEDIES.unpolled };
  if (lateness || !succeeded_at) return { state: lateness || polling ? 'catching_up' : 'waiting', problem: '', remedy: null };
  const advice = position && records === 0 ? catalog.sources[source]?.adviceWhenEmpty?.(cursor) : undefined;
  return { state: advice ? 'warning' : 'ok', problem: advice ?? '', remedy: null };
}

export async function readStreams(services: Services, stalls: Stalls): Promise<JudgedStream[]> {
  const streams = await configuredStreams(services);
  const late = stalls.find(streams);
  return streams.map((stream) => ({ ...stream, ...judgeStream(services, stream, late.get(stream)) }));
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
