// The entries of the URL queue, and the changes that a poll makes to them. Times are by the service's clock.
import type { Versions } from '../changes.js';

export interface QueuedUrl {
  url_digest: string;
  /** The URL as it was written in the notification or in the watch list. */
  url: string;
  /** The analysis time in the URL's latest notification. */
  analysed_at: number | null;
  /** The last seen versions of the URL's report, and of each of its files. */
  report_versions: Versions;
  file_versions: Versions;
  /** The position in the URL's list of files. */
  paging: { token: string | null; pages: number; restarted: boolean } | null;
}

export interface UrlSelection {
  include_domains: string[];
  exclude_domains: string[];
  watch: string[];
  watch_interval: number;
}

/**
 * A compare-and-set of a URL's versions. It applies only if they still equal `from`, so a process that was paused cannot undo
 * another's change.
 */
export interface VersionChange {
  url_digest: string;
  from: Versions;
  to: Versions;
}

export interface ReportOutcome extends VersionChange, Pick<QueuedUrl, 'analysed_at'> {
  /** When to fetch the report again, or null for never. */
  due_at: number | null;
  wants_files: boolean;
}

export interface FilesOutcome extends VersionChange, Pick<QueuedUrl, 'paging'> {
  /** When to fetch the next page of files, or null if there is none to fetch. */
  due_at: number | null;
}

/** The versions that a page publishes for one URL. The page keeps them, so that a queue that came from a backup can get them back. */
export type PublishedVersions = { url: string; versions: Versions; wants_files: boolean };
