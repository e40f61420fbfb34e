import { hash } from 'node:crypto';
import type { Sql } from '../../backends/database/database.js';
import type { ExportType } from '../../config/export-filter.js';
import type { Tlp } from '../../config/intel.js';
import type { HashType } from '../../core/hashes.js';
import { subjectOf, typeOf, type Facts } from '../../intel/indicator.js';

export const PROVIDER = 'threatweir';

export interface RenderOptions {
  tlp: Tlp;
  /** The time of the export, in ISO 8601. */
  now: string;
  type?: ExportType;
  /** Whether `withdraw` may be called. */
  hasWithdrawals?: boolean;
}

/** What a format is given of an indicator. */
export type Exported = Facts & { updated_at: string };

export interface Writer {
  head?: string;
  /** Called with each page of indicators before any of them is written. */
  prepare?(sql: Sql, indicators: Facts[]): Promise<void>;
  write: (indicator: Exported) => string;
  /** Says that an indicator is no longer active. It is absent if the format's readers would take that for a threat. */
  withdraw?: (indicator: Exported) => string;
  tail?(): string;
}

export interface ExportFormat {
  mediaType: string;
  /** The types that the format supports, if its consumer takes one type at a time. The first is the default. */
  types?: ExportType[];
  open(options: RenderOptions): Writer;
}

const NAMESPACE = Buffer.from('b1c0a3de5f0e4c539a5b7d2f6e81c4a9', 'hex');

/**
 * A name-based UUID (version 5), which is the same in every deployment and release. The `uuid` package makes a hash object for
 * each, which took a fifth of the feed writer's time.
 */
export function uuidOf(name: string): string {
  const hex = hash('sha1', Buffer.concat([NAMESPACE, Buffer.from(name)]));
  const variant = (8 | (parseInt(hex.charAt(16), 16) & 3)).toString(16);
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-5${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

export const indicatorId = (subject: string): string => `indicator--${uuidOf(subject)}`;
export const idOf = (facts: Facts): string => indicatorId(subjectOf(facts));

/** The file's hashes, or only that of the `type` that was asked for. */
export function hashesOf(facts: Facts, only?: ExportType): { type: HashType; hash: string }[] {
  return (['sha256', 'sha1', 'md5'] as const)
    .filter((type) => facts[type] && (only === type || only === 'file' || !only))
    .map((type) => ({ type, hash: facts[type] as string }));
}

/** A one-line description, such as "malicious file: Emotet". */
export function summaryOf(facts: Facts): string {
  const names = [...facts.families, ...facts.cves];
  const known = (names.length > 0 ? names : facts.threat_names).join(', ');
  return `${facts.verdict} ${typeOf(facts) === 'url' ? 'URL' : 'file'}${known && `: ${known}`}`;
}

/** Turns an empty list into undefined, for formats whose JSON must omit it. */
export const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

export function jsonLines(document: (indicator: Exported, options: RenderOptions) => object): ExportFormat {
  return {
    mediaType: 'application/x-ndjson',
    open: (options) => ({ write: (indicator) => `${JSON.stringify(document(indicator, options))}\n` }),
  };
}
