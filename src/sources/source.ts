import type { z } from 'zod';
import type { Appliance } from '../api/worker/appliance.js';
import type { Cloud } from '../api/cloud/cloud.js';
import type { ClientHooks } from '../api/http.js';
import type { Database } from '../backends/database/database.js';
import type { Json } from '../core/json.js';
import type { Log } from '../core/log.js';
import type { RawPage } from '../records/page.js';
import type { Recorder } from '../records/recorder.js';

/** One step of a poll. The runner archives and publishes its pages, and only then saves its cursor. */
export interface Step {
  /** The pages to archive. The list is empty if the step brought nothing new. */
  pages: RawPage[];
  cursor: Json;
  /** The time up to which the stream has now been read, in Unix seconds. Omit it if that has not changed. */
  position?: number;
  /** The time at which the stream began, in Unix seconds. A search that finds nothing says so, if that is recent. */
  since?: number | null;
  /** How many of the step's records had appeared behind the cursor. */
  late?: number;
  /** Whether the stream is catching up, so that the next step follows at once. The runner may then save several steps as one. */
  hasMore?: boolean;
}

/** A range of time in Unix seconds, with both ends included. */
export interface Range {
  from: number;
  to: number;
}

/** How `backfill` reads the past of a source. */
export interface BackfillReader {
  /** How many seconds of the past the service keeps. */
  keptSeconds: number;
  /** Whether this stream can be backfilled. Default: true. */
  has?: (stream: string) => boolean;
  /** Works like `poll`, with a cursor of its own. The runner stops reading once a step's position is past `range`. */
  read(stream: string, range: Range, cursor: Json, signal: AbortSignal): AsyncIterable<Step>;
  /** Reads a range again with the live stream's cursor, and yields whatever Postgres lacks of it, published before or not. */
  refresh?: BackfillReader['read'];
}

/** A source that fetches pages on a schedule. It knows requests and paging; the runner does the archiving and publishing. */
export interface PolledSource {
  /** When to poll, as a cron expression in UTC. Each of `streams` may have its own. */
  schedule: string | ((stream: string) => string);
  /** How many of the source's streams are polled at once. */
  concurrency: number;
  /** The streams that are known from the config. Each stream has its own cursor, lease and failures. */
  streams: string[];
  /** Returns further streams, which the polls of `streams` have discovered. The runner polls them afterwards. */
  discoverStreams?(): Promise<string[]>;
  /**
   * Reads from `cursor`, which is null the first time, until the stream is caught up. An error ends the poll, and the next
   * poll starts from the last step that was saved.
   */
  poll(stream: string, cursor: Json, signal: AbortSignal): AsyncIterable<Step>;
  backfill?: BackfillReader;
  /**
   * Whether the runner asks for the next step while it saves the last one. Default: true. With false, the code after a
   * `yield` runs only once that step is saved.
   */
  prefetch?: boolean;
  /**
   * When a step's cursor is saved. Default: 'publish'. Choose 'archive' if the service soon deletes what it serves, so that
   * polling goes on while the topics are down. With 'store' the step's events are in Postgres by then, even if no sink runs.
   */
  checkpointAfter?: 'archive' | 'publish' | 'store';
  /** Set this if a poll reads only a part of its stream. Its outcome then does not count as the stream's. */
  isPartial?: boolean;
  /** Set this if the source finds its work in Postgres. `run --once` then polls it last, after the sinks have caught up. */
  pollAfterSinks?: boolean;
  /** The checks that `doctor` runs, by name. Each makes one cheap request, and resolves to a description of the answer. */
  checks: Record<string, () => Promise<string>>;
  /** Closes the connections that are the source's own. */
  close?(): Promise<void>;
}

export const scheduleOf = ({ schedule }: Pick<PolledSource, 'schedule'>, stream: string): string =>
  typeof schedule === 'string' ? schedule : schedule(stream);

/** What a pushed source has received lately, for the console. */
export interface Activity {
  summary: string;
  records: number;
  latest: Date | null;
}

/** A source whose pages are sent to our server. */
export interface PushedSource {
  /** Resolves once `body` is archived, so that the sender may be acknowledged. `sender` is its name, if the request gave one. */
  receive(body: Buffer, sender?: string): Promise<void>;
  /** Describes what was stored in the last `seconds`. */
  activity(seconds: number): Promise<Activity>;
}

/** The clients and services that the engine gives to a source. */
export interface SourceContext {
  /** Returns the shared cloud client. Throws if the config has no `cloud`. */
  cloud(): Cloud;
  fleet: Appliance[];
  /** For a client that the source opens itself. */
  hooks: ClientHooks;
  /** The name of the cloud account, under which usage and budgets are stored. */
  account: string;
  /** How many seconds an indicator stays active: `intel.active_for`. */
  activeFor: number;
  /** For the source's own SQL. The event tables lag behind the topics, so a source may rely on them only to save work. */
  database: Database;
  /** The prefix of this deployment's bookkeeping, in a database that several share. */
  scope(): Promise<string>;
  /** The saved cursors of a source's streams, or of one of them, by the stream's name. */
  cursors(source: string, stream?: string): Promise<Map<string, Json>>;
  recorder: Recorder;
  /** The labels by which the rate card claims the Workers' tasks now. With `error`, they are the last that could be read. */
  claimedLabels: () => { labels: string[]; error?: unknown };
  log: Log;
}

/** One row of the `status` command. */
export interface StatusRow {
  part: string;
  name: string;
  state: 'ok' | 'polling' | 'waiting' | 'warning' | 'failing';
  /** The time up to which a stream has been read. */
  position?: Date | null;
  records?: number | null;
  lag?: number | null;
  detail: string;
}

/** A gap or a dead letter that an operator wants retried. */
export interface RetryRequest {
  reason: string;
  observed_at: Date;
  /** A gap's range and subject. */
  from_time?: Date | null;
  to_time?: Date | null;
  subject?: string | null;
  /** A dead letter's payload, and the archived page that it came from. */
  payload?: string;
  page?: RawPage;
}

/** The result of a retry. Without an `obstacle` the problem is resolved; otherwise that text says why it stays open. */
export interface RetryOutcome {
  obstacle?: string;
}

/** A kind of source. `prune`, `restore`, `afterReplay` and `retry` are called even if the config does not name the source, without options. */
export interface SourceType<Options = unknown> {
  /** The schema of its section under `sources`, with a description for the config reference. */
  options: z.ZodType<Options>;
  /** Set if its section is at the top of the config, and not under `sources`. */
  isTopLevel?: boolean;
  create(options: Options, context: SourceContext): PolledSource | PushedSource;
  /** Deletes the source's expired bookkeeping. It is called whenever retention is applied. */
  prune?(context: SourceContext, options: Options | undefined): Promise<void>;
  /** Brings what the source keeps outside its cursors up to these archived pages, in a database that is new or came from a backup. */
  restore?(pages: RawPage[], context: SourceContext): Promise<void>;
  /** Rebuilds the source's bookkeeping from the event tables. It is called after `replay` has refilled them. */
  afterReplay?(options: Options | undefined, context: SourceContext): Promise<void>;
  /** Retries one of the source's own problems. Resolves to nothing for a problem that the general retry should handle. */
  retry?(problem: RetryRequest, context: SourceContext, options: Options | undefined): Promise<RetryOutcome | undefined>;
  /** Returns rows for `status`, beside those of the streams. `positions` says how far each stream has been read. */
  status?(options: Options, context: SourceContext, positions: (Date | null)[]): Promise<StatusRow[]>;
  /** Returns the warning that `status` gives for a stream that is polled without errors, and has never returned a record. */
  adviceWhenEmpty?(cursor: Json): string | undefined;
}

export async function allStreams(source: PolledSource): Promise<string[]> {
  return [...source.streams, ...((await source.discoverStreams?.()) ?? [])];
}
