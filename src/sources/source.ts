import type { z } from 'zod';
import type { Cloud } from '../api/cloud.js';
import type { Json } from '../core/json.js';
import type { Log } from '../core/log.js';
import type { RawPage } from '../records/page.js';

/** The runner archives and publishes the pages, and only then saves the cursor. */
export interface Step {
  /** None when the step brought nothing new. */
  pages: RawPage[];
  cursor: Json;
  /** The time up to which the stream has now been read. */
  position: number;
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
  /** Makes a cheap request, and resolves to what it found, for `doctor`. */
  check(): Promise<string>;
}

export interface SourceContext {
  /** Throws if the config has no `cloud`. */
  cloud(): Cloud;
  log: Log;
}

export interface SourceType<Options = unknown> {
  /** Its section under `sources`. */
  options: z.ZodType<Options>;
  create(options: Options, context: SourceContext): Source;
  /** What `status` says of a stream that is polled without errors and has never returned anything. */
  adviceWhenEmpty?: string;
}
