// Searches logs on all cores. Threads find the events that could match, and this thread looks them up.
import { once } from 'node:events';
import { MessageChannel } from 'node:worker_threads';
import { mapConcurrently, sum } from '../../core/collections.js';
import { LEAST_LOG_BYTES } from '../filter/filter.js';
import type { Known } from '../known/known.js';
import { matchAll, type Matching } from '../match.js';
import { addTo, countMatches, newTally, type Tally } from '../scan.js';
import { peek } from '../stored/peek.js';
import { listPlaces } from '../stored/places.js';
import { timeSpanOf } from '../time-text.js';
import type { Report } from './hunt-thread.js';
import { searchParts, type Candidate, type Part, type PartOptions, type PartResult, type Send } from './part.js';
import { planTasks, TASK_BYTES, weightOf } from './plan.js';
import { rowOf, type Collector, type HuntRow } from './rows.js';
import { CORES, startThreads, type Threads } from './threads.js';

export interface Hunting extends Omit<PartOptions, 'held' | 'filter'>, Matching {
  /** In Unix seconds. An event counts unless its time is surely outside them. */
  since?: number;
  until?: number;
  stdin?: AsyncIterable<Buffer>;
  onProgress?: (done: number) => void;
  /** Threads that were started earlier. The hunt ends them. */
  threads?: Threads;
  taskBytes?: typeof TASK_BYTES;
}

export interface Hunt {
  /** How many logs were found. Each member of an archive is one. */
  files: number;
  /** The logs and folders that could not be read, or not to their end, each with the reason. */
  unreadable: Map<string, string>;
  tally: Tally;
}

interface Outcome extends PartResult {
  /** How many events the parts had, without the headers that match. */
  events: number;
}

/** Whether an event lies between `since` and `until`. It is undefined if its time leaves that open. */
function isInTime({ time }: Candidate, { since = -Infinity, until = Infinity }: Hunting): boolean | undefined {
  if (since === -Infinity && until === Infinity) return true;
  const { earliest = -Infinity, latest = Infinity } = timeSpanOf(time) ?? {};
  if (latest < since || Math.floor(earliest) > until) return false;
  return (earliest >= since && Math.floor(latest) <= until) || undefined;
}

/** Gives the rows to `collector`. A file that cannot be read does not stop the others, but a failure of the database does. */
export async function hunt(known: Known, paths: string[], hunting: Hunting, collector: Collector): Promise<Hunt> {
  const { stdin: given, onProgress, taskBytes, threads: started, ...plain } = hunting;
  const found: Hunt = { files: 0, unreadable: new Map(), tally: newTally(hunting) };
  const places = await listPlaces(paths, hunting.s3, found.unreadable);
  const [head, stdin] = given ? await peek(given, ({ length }) => length >= LEAST_LOG_BYTES) : [];
  // The size of the standard input is known only if it is small.
  for (const place of places) if (place.name === '-' && head && head.length < LEAST_LOG_BYTES) place.size = head.length + 1;
  const tasks = planTasks(places, CORES, taskBytes);
  const threads = Math.min(CORES, tasks.length);
  const pool = started ?? startThreads(threads > 1 ? threads : 0);
  const failed = new AbortController();
  const allBytes = sum(places.map(({ size }) => size));
  let bytesRead = 0;

  async function inThread(parts: Part[], options: PartOptions, send: Send): Promise<PartResult> {
    const { port1: ours, port2: port } = new MessageChannel();
    let last = Promise.resolve();
    ours.on('message', (report: Report) => {
      last = send(...report).then(
        () => ours.postMessage(null),
        (error: unknown) => failed.abort(error),
      );
    });
    const running = pool.run({ parts, options, port }, { transferList: [port], signal: failed.signal });
    const [result] = await Promise.all([running, once(ours, 'close').then(() => last)]).finally(() =>
      failed.signal.throwIfAborted(),
    );
    return result;
  }

  async function search(parts: Part[], options: PartOptions, take: (rows: HuntRow[]) => void): Promise<Outcome> {
    const matched = newTally(hunting);
    async function send(all: string[], bytes: number): Promise<void> {
      onProgress?.(Math.min(1, (bytesRead += bytes) / allBytes));
      const candidates = all
        .map((json) => JSON.parse(json) as Candidate)
        .filter((candidate) => isInTime(candidate, hunting) !== false);
      const results = await matchAll(known, candidates, { ...hunting, isHunt: true });
      take(
        results.flatMap((result, index) => {
          const candidate = candidates[index] as Candidate;
          countMatches(matched.counts, candidate.kind, result);
          if (result.matches.length > 0 && !isInTime(candidate, hunting)) matched.counts.undated++;
          return result.matches.map((match) => rowOf(candidate, match));
        }),
      );
    }
    const result = await (threads > 1 && parts[0]?.place.name !== '-'
      ? inThread(parts, options, send)
      : searchParts(parts, options, send, stdin));
    const { events } = result.tally.counts;
    addTo(result.tally, matched);
    return { ...result, events };
  }

  function accept({ tally, problems, logs }: Outcome): void {
    addTo(found.tally, tally);
    for (const [name, reason] of problems) found.unreadable.set(name, reason);
    found.files += Math.max(logs, problems.length);
  }

  /** How far the ranges of a file have been accepted. It is undefined once the rest of the file has been searched in one piece. */
  type Progress = { lines: number; events: number } | undefined;
  const progress: Promise<Progress>[] = [];
  /** The files whose later ranges need not be tried. */
  const abandoned = new Set<Part['place']>();

  /**
   * A range is searched before it is known to begin between two records, and in the state that its reader has guessed. Its rows count
   * only if that proves true of its end, which is the next range's start. Otherwise the rest of the file is searched in one piece.
   */
  async function searchRange(
    task: number,
    { place, range: { from, to } }: Required<Part>,
    options: PartOptions,
  ): Promise<Progress> {
    const earlier = from === 0 ? { lines: 0, events: 0 } : progress[task - 1];
    if (abandoned.has(place)) return undefined;
    let rows: HuntRow[] = [];
    const tried = await search([{ place, range: { from, to } }], options, (some) => (rows = rows.concat(some)));
    const before = await earlier;
    if (!before) return undefined;
    const take = (some: HuntRow[]): void =>
      collector.add(
        task,
        some.map((row) => Object.assign(row, { line: row.line + before.lines, event: row.event + before.events })),
      );
    const { range } = tried;
    const isSound = to === undefined || range?.endsAsGuessed;
    if (isSound) take(rows);
    else abandoned.add(place);
    accept(isSound ? tried : await search([{ place, range: { from } }], options, take));
    return isSound && range ? { lines: before.lines + range.lines, events: before.events + tried.events } : undefined;
  }

  try {
    const options = { ...plain, held: known.held, filter: await known.refresh(sum(places.map(weightOf))) };
    // A task waits for its last lookup, so there is one more task than there are threads.
    await mapConcurrently(tasks.entries(), threads > 1 ? threads + 1 : 1, async ([task, parts]) => {
      const [part] = parts;
      if (part?.range) await (progress[task] = searchRange(task, { ...part, range: part.range }, options));
      else accept(await search(parts, options, (rows) => collector.add(task, rows)));
    });
  } finally {
    await pool.destroy();
  }
  return found;
}
