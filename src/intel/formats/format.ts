import { parse, v5 } from 'uuid';
import type { Tlp } from '../../config/intel.js';
import type { HashType } from '../../core/hashes.js';
import { subjectOf, typeOf, type Facts } from '../indicator.js';

export const PROVIDER = 'threatweir';

export const EXPORT_TYPES = ['file', 'url', 'md5', 'sha1', 'sha256'] as const;
export type ExportType = (typeof EXPORT_TYPES)[number];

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

const NAMESPACE = parse('b1c0a3de-5f0e-4c53-9a5b-7d2f6e81c4a9');

/** A name-based UUID, which is the same in every deployment and release. */
export const uuidOf = (name: string): string => v5(Buffer.from(name), NAMESPACE);

export const indicatorId = (subject: string): string => `indicator--${uuidOf(subject)}`;
export const idOf = (facts: Facts): string => indicatorId(subjectOf(facts));

/** The file's hashes, or only that of the `type` that was asked for. */
export function hashesOf(facts: Facts, only?: ExportType): { type: HashType; hash: string }[] {
  return (['sha256', 'sha1', 'md5'] as const).flatMap((type) => {
    const hash = facts[type];
    return hash && (only === type || only === 'file' || !only) ? [{ type, hash }] : [];
  });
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
