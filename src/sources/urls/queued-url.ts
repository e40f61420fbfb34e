// The entries of the URL queue, and the changes that a poll makes to them. Times are by the service's clock.
import type { Versions } from '../changes.js';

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
