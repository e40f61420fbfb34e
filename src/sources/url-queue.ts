// What the source of URL reports needs kept for it, across restarts and replicas. Times are by the service's clock.

export interface QueuedUrl {
  url_digest: string;
  /** As it was notified, or written in the watch list. */
  url: string;
  /** Of its latest notification. */
  analysed_at: number | null;
  /** Of what was last published for it: its report, and each of its files by SHA-1. */
  report_digest: string | null;
  file_digests: Record<string, string>;
  /** The token of its next page of files. */
  files_page: string | null;
}

export interface UrlSelection {
  include_domains: string[];
  exclude_domains: string[];
  watch: string[];
  watch_interval: number;
}

export interface ReportOutcome {
  url_digest: string;
  report_digest: string | null;
  /** When to ask again, if ever. */
  due_at: number | null;
  wants_files: boolean;
}

/** Every stored notification puts its URL here. Only the holder of the stream's lease takes from it. */
export interface UrlQueue {
  /** Adds the watched URLs that are due, and drops those that the filters exclude. */
  prepare(selection: UrlSelection, now: number): Promise<void>;
  /** Watched URLs first, then newly notified ones, then those that are due again. They stay queued until they are settled. */
  takeReports(selection: UrlSelection, now: number, limit: number): Promise<QueuedUrl[]>;
  /** `askedAt` is by our clock: a notification that was observed after it keeps its URL queued. */
  settleReports(outcomes: ReportOutcome[], askedAt: Date, now: number): Promise<void>;
  takeFiles(selection: UrlSelection, limit: number): Promise<QueuedUrl[]>;
  /** Without a next page, its files are done. */
  settleFiles(url_digest: string, file_digests: Record<string, string>, nextPage: string | null): Promise<void>;
  /** The URLs that wait for a report, or for their files. */
  waiting(now: number): Promise<number>;
  /** Adds `amount`, which may be negative, to what is spent on a UTC day, unless that would pass `limit`. */
  spend(day: string, amount: number, limit: number): Promise<boolean>;
  spent(day: string): Promise<number>;
}
