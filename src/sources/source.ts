import type { z } from 'zod';
import type { Appliance } from '../api/appliance.js';
import type { Cloud } from '../api/cloud.js';
import type { Json } from '../core/json.js';
import type { Log } from '../core/log.js';
import type { Kind } from '../records/kind.js';
import type { RawPage } from '../records/page.js';

/** The runner archives and publishes the pages, and only then saves the cursor. */
export interface Step {
  /** None when the step brought nothing new. */
  pages: RawPage[];
  cursor: Json;
  /** The time up to which the stream has now been read. */
  position: number;
  /** Called once the step is saved, for what must not happen before that. */
  afterSave?: () => Promise<unknown>;
}

/** Knows HTTP and paging, and nothing of storage. */
export interface Source {
  /** Cron, in UTC. */
  schedule: string;
  /** How many of its streams are polled at once. */
  concurrency: number;
  /** Each has a cursor, a lease and failures of its own. */
  streams: string[];
  /**
   * Reads from `cursor`, which is null the first time, until the stream is caught up. The next step may be asked for
   * before the last one is saved. An error ends the poll; the next one starts from the last step that was saved.
   */
  poll(stream: string, cursor: Json, signal: AbortSignal): AsyncIterable<Step>;
  /** For `doctor`, by name. Each makes a cheap request, and resolves to what it found. */
  checks: Record<string, () => Promise<string>>;
  /** How long Postgres keeps these kinds. Without it, for ever. */
  retention?: { kinds: Kind[]; seconds: number };
}

/** What has reached Postgres. It lags behind what was published, so a source may use it only to save work. */
export interface Stored {
  /** Which of these tasks have a report. */
  reports(taskKeys: string[]): Promise<Set<string>>;
  labelled(label: string, taskKeys: string[]): Promise<Set<string>>;
}

export interface SourceContext {
  /** Throws if the config has no `cloud`. */
  cloud(): Cloud;
  fleet: Appliance[];
  stored: Stored;
  log: Log;
}

export interface SourceType<Options = unknown> {
  /** Its section under `sources`. */
  options: z.ZodType<Options>;
  create(options: Options, context: SourceContext): Source;
  /** What `status` says of a stream that is polled without errors and has never returned anything. */
  adviceWhenEmpty?: string;
}
