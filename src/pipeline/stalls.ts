// The one rule for "stalled", so that the console and the alerts agree.
import { createTask } from 'node-cron';
import { HOUR, MINUTE } from '../core/time.js';
import type { StreamId, StreamState } from './streams.js';

export type SeenStream = StreamId & Partial<StreamState>;

const GRACE = 10 * MINUTE;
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
  // The next few polls do not show the nights and weekends that a schedule leaves out. Its hours do.
  const rest = longestPause(['0', ...fields.slice(-4)].join(' '), HOURS_IN_A_WEEK);
  return 2 * (rest > HOUR ? rest : pause) + GRACE;
}

/** A stream without a recent success is `behind` while it works its way back, and otherwise `stalled`. */
export type Lateness = 'behind' | 'stalled';

interface Sighting {
  first: number;
  progress: string;
  moved: number;
}

/** Remembers when each stream last moved, which the database does not, to tell a long catch-up from a poll that hangs. */
export class Stalls {
  private readonly sightings = new Map<string, Sighting>();
  private readonly patience = new Map<string, number>();

  constructor(private readonly sources: Map<string, { schedule: string }>) {}

  /** The late ones among `streams`. */
  find(streams: SeenStream[], now = Date.now() / 1000): Map<SeenStream, Lateness> {
    const judged = streams.map((stream) => {
      const { first, moved } = this.see(stream, now);
      const patience = this.patienceOf(stream.source);
      const succeeded = stream.succeeded_at ? stream.succeeded_at.getTime() / 1000 : first;
      const overdue = now - succeeded > patience;
      return { stream, overdue, catchingUp: overdue && !!stream.polling && !stream.error && now - moved <= patience };
    });
    // While one stream of a source catches up, the others may be waiting for its slot.
    const busy = new Set(judged.filter(({ catchingUp }) => catchingUp).map(({ stream }) => stream.source));
    const late = judged.filter(({ overdue }) => overdue);
    return new Map(late.map(({ stream }) => [stream, busy.has(stream.source) && !stream.error ? 'behind' : 'stalled']));
  }

  private see({ source, stream, position, records }: SeenStream, now: number): Sighting {
    const key = `${source}/${stream}`;
    const progress = `${position?.getTime()} ${records}`;
    const before = this.sightings.get(key);
    const sighting = before?.progress === progress ? before : { first: before?.first ?? now, progress, moved: now };
    this.sightings.set(key, sighting);
    return sighting;
  }

  private patienceOf(source: string): number {
    const schedule = this.sources.get(source)?.schedule;
    const patience = this.patience.get(source) ?? (schedule ? patienceFor(schedule) : Infinity);
    this.patience.set(source, patience);
    return patience;
  }
}
