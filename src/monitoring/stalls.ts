// Decides whether a stream is stalled. `status`, the console and the metrics all use this rule.
import { createTask } from 'node-cron';
import { HOUR, MINUTE } from '../core/time.js';
import type { StreamId, StreamState } from '../pipeline/polling/checkpoints.js';
import { scheduleOf, type PolledSource } from '../sources/source.js';

/** A configured stream, with its stored state if it has ever been polled. */
export interface ConfiguredStream extends StreamId, Partial<Omit<StreamState, keyof StreamId>> {
  /** Set if the stream is not in the config. Its name then comes from the service, and may be a user's. */
  isDiscovered?: boolean;
}

const GRACE = 10 * MINUTE;
/** However dense its schedule, a poll may take this many seconds over one step. */
const STEP_GRACE = 15;
const HOURS_IN_A_WEEK = 168;

function longestPause(cron: string, runs: number): number {
  const task = createTask(cron, () => undefined, { timezone: 'UTC' });
  const times = task.getNextRuns(runs).map((date) => date.getTime() / 1000);
  void task.destroy();
  return Math.max(...times.map((time, index) => time - (times[index - 1] ?? time)));
}

/** How long a stream on this schedule may go without a successful poll: two of its longest pauses, and some grace. */
export function patienceFor(cron: string): number {
  const pause = longestPause(cron, 4);
  const fields = cron.trim().split(/\s+/);
  if (pause >= 24 * HOUR || fields.length < 5) return 2 * pause + GRACE;
  // The next few runs do not show the nights and weekends that a schedule leaves out, so a week of its hours is checked too.
  const rest = longestPause(['0', ...fields.slice(-4)].join(' '), HOURS_IN_A_WEEK);
  return 2 * (rest > HOUR ? rest : pause) + GRACE;
}

/** A stream without a recent success is `behind` while its source is catching up, and otherwise `stalled`. */
export type Lateness = 'behind' | 'stalled';

/** Tells a long catch-up from a poll that hangs. */
export class Stalls {
  /** When this process first saw each stream that has never been polled, in Unix seconds. */
  private readonly firstSeen = new Map<string, number>();
  private readonly patience = new Map<string, number>();

  constructor(private readonly sources: Map<string, Pick<PolledSource, 'schedule'>>) {}

  /** Returns the streams that are late, each with its lateness. */
  find(streams: ConfiguredStream[], now = Date.now() / 1000): Map<ConfiguredStream, Lateness> {
    const judged = streams.map((stream) => {
      const movedAt = stream.moved_at ? stream.moved_at.getTime() / 1000 : this.firstSeenAt(stream, now);
      const patience = this.patienceOf(stream);
      const succeeded = stream.succeeded_at ? stream.succeeded_at.getTime() / 1000 : movedAt;
      const overdue = now - succeeded > patience;
      const silentFor = stream.polling && stream.stepped_at ? now - stream.stepped_at.getTime() / 1000 : 0;
      // A poll hangs once it has saved nothing for two pauses of its schedule.
      const hangs = silentFor > Math.max(STEP_GRACE, patience - GRACE);
      const isMoving = !!stream.polling && !stream.error && !hangs && now - movedAt <= patience;
      return { stream, overdue, hangs, catchingUp: isMoving && (overdue || !stream.succeeded_at) };
    });
    // While one stream of a source catches up, the others may be waiting for its slot.
    const busy = new Set(judged.filter(({ catchingUp }) => catchingUp).map(({ stream }) => stream.source));
    const late = judged.filter(({ overdue, hangs }) => overdue || hangs);
    return new Map(
      late.map(({ stream, hangs }) => [stream, busy.has(stream.source) && !stream.error && !hangs ? 'behind' : 'stalled']),
    );
  }

  private firstSeenAt({ source, stream }: ConfiguredStream, now: number): number {
    const key = `${source}/${stream}`;
    if (!this.firstSeen.has(key)) this.firstSeen.set(key, now);
    return this.firstSeen.get(key) ?? now;
  }

  private patienceOf({ source, stream }: StreamId): number {
    const polled = this.sources.get(source);
    if (!polled) return Infinity;
    const schedule = scheduleOf(polled, stream);
    const patience = this.patience.get(schedule) ?? patienceFor(schedule);
    this.patience.set(schedule, patience);
    return patience;
  }
}
