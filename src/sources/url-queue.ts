// What the source of URL reports needs kept for it, across restarts and replicas. Times are by the service's clock.
import type { Versions } from './changes.js';

export interface QueuedUrl {
  url_digest: string;
  /** As it was notified, or written in the watch list. */
  url: string;
  /** Of its latest notification. */
  analysed_at: number | null;
  /** Of its report, and of each of its files. */
  report_versions: Versions;
  file_versions: Versions;
  /** How far the reading of its files has come. */
  paging: { token: string | null; pages: number; restarted: boolean } | null;
}

export interface UrlSelection {
  include_domains: string[];
  exclude_domains: string[];
  watch: string[];
  watch_interval: number;
}

/** A change to a URL's versions. It is made only if they are still `from`, so a process that was paused cannot undo another's. */
export interface VersionChange {
  url_digest: string;
  from: Versions;
  to: Versions;
}

export interface ReportOutcome extends VersionChange, Pick<QueuedUrl, 'analysed_at'> {
  /** When to ask again, if ever. */
  due_at: number | null;
  wants_files: boolean;
}

export interface FilesOutcome extends VersionChange, Pick<QueuedUrl, 'paging'> {
  /** When to ask for more. Null once its files are done. */
  due_at: number | null;
}

/** Every stored notification puts its URL here. Only the holder of the stream's lease takes from it. */
export interface UrlQueue {
  /** Adds the watched URLs that are due, and drops those that the filters exclude. */
  prepare(selection: UrlSelection, now: number): Promise<void>;
  /** Watched URLs first, then newly notified ones, then those that are due again. They stay queued until they are settled. */
  dueForReports(selection: UrlSelection, now: number, limit: number): Promise<QueuedUrl[]>;
  /** `askedAt` is by our clock: a notification that was observed after it, or is of a later analysis, keeps its URL queued. */
  settleReports(outcomes: ReportOutcome[], askedAt: Date, now: number): Promise<void>;
  dueForFiles(selection: UrlSelection, now: number, limit: number): Promise<QueuedUrl[]>;
  settleFiles(outcomes: FilesOutcome[]): Promise<void>;
  /** Saves versions before they are published, as changes.ts asks. Rejects with `lease_lost` if any has changed meanwhile. */
  announce(what: 'report' | 'file', changes: VersionChange[]): Promise<void>;
  /** The URLs that wait for a report, or for their files. */
  waiting(now: number): Promise<number>;
  /** Adds `amount`, which may be negative, to what is spent on a UTC day, unless that would pass `limit`. */
  spend(day: string, amount: number, limit: number): Promise<boolean>;
  spent(day: string): Promise<number>;
}
