import type { z } from 'zod';
import type { Appliance } from '../api/appliance.js';
import type { Cloud } from '../api/cloud.js';
import type { Reading } from '../api/document.js';
import type { Figure, UsageRange } from '../api/usage-documents.js';
import type { Json } from '../core/json.js';
import type { Log } from '../core/log.js';
import type { Kind } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import type { UrlQueue } from './url-queue.js';

/** The runner archives and publishes the pages, and only then saves the cursor. */
export interface Step {
  /** None when the step brought nothing new. */
  pages: RawPage[];
  cursor: Json;
  /** The time up to which the stream has now been read, if that has changed. */
  position?: number;
}

/** In Unix seconds, with both ends included. */
export interface Range {
  from: number;
  to: number;
}

/** Knows HTTP and paging, and nothing of storage. */
export interface Source {
  /** Cron, in UTC. */
  schedule: string;
  /** How many of its streams are polled at once. */
  concurrency: number;
  /** Each has a cursor, a lease and failures of its own. */
  streams: string[];
  /** More streams, which the polls of those above have found. They are polled after them. */
  foundStreams?(): Promise<string[]>;
  /**
   * Reads from `cursor`, which is null the first time, until the stream is caught up. The next step may be asked for
   * before the last one is saved. An error ends the poll; the next one starts from the last step that was saved.
   */
  poll(stream: string, cursor: Json, signal: AbortSignal): AsyncIterable<Step>;
  /** For `backfill`, if the service keeps a past. */
  past?: {
    /** For how many seconds. */
    kept: number;
    /** Whether the stream has one. Without it, all do. */
    has?: (stream: string) => boolean;
    /** Like `poll`, with a cursor of its own. It is stopped once a step's position is past the range. */
    read(stream: string, range: Range, cursor: Json, signal: AbortSignal): AsyncIterable<Step>;
  };
  /** The next step is asked for only once the last one is saved, so that what follows a `yield` may rely on that. */
  inLockstep?: boolean;
  /** The service soon deletes what it serves, so a step is saved once it is archived, even while the topics are down. */
  perishable?: boolean;
  /** Its work comes from what the sinks have stored, so `run --once` polls it last, once they are drained. */
  followsSinks?: boolean;
  /** For `status`: the work that waits, as of the position of its stream. */
  backlog?(position?: number): Promise<{ waiting: number; stalled: boolean; detail: string }>;
  /** For `doctor`, by name. Each makes a cheap request, and resolves to what it found. */
  checks: Record<string, () => Promise<string>>;
  /** How long Postgres keeps these kinds. Without it, for ever. */
  retention?: { kinds: Kind[]; seconds: number };
}

/** What has reached Postgres. It lags behind what was published, so a source may use its events only to save work. */
export interface Stored {
  /** Which of these events are in the table of one of these kinds. */
  events(kinds: Kind[], eventIds: string[]): Promise<Set<string>>;
  /** Which of these tasks have a report. */
  reports(taskKeys: string[]): Promise<Set<string>>;
  /** A stream's checkpoint, or null. */
  cursor(source: string, stream: string): Promise<Json>;
  /** The current figures of each period in the range that has been reported. */
  usage(account: string, username: string | null, range: UsageRange): Promise<Map<string, Reading<Figure[]>>>;
  labelled(label: string, taskKeys: string[]): Promise<Set<string>>;
}

export interface SourceContext {
  /** Throws if the config has no `cloud`. */
  cloud(): Cloud;
  fleet: Appliance[];
  stored: Stored;
  urlQueue: UrlQueue;
  log: Log;
}

export interface SourceType<Options = unknown> {
  /** Its section under `sources`. */
  options: z.ZodType<Options>;
  create(options: Options, context: SourceContext): Source;
  /** What `status` warns of, for a stream that is polled without errors and has never returned anything. */
  adviceWhenEmpty?(cursor: Json): string | undefined;
}

export async function allStreams(source: Source): Promise<string[]> {
  return [...source.streams, ...((await source.foundStreams?.()) ?? [])];
}
