import type { Database } from '../../backends/database/database.js';
import type { ExportType } from '../../config/export-filter.js';
import type { Tlp } from '../../records/marking.js';
import type { SubjectType } from '../../records/sighting.js';
import type { Indicator } from '../../intel/indicator.js';
import { nounOf } from '../../intel/subjects/index.js';

export const PROVIDER = 'threatweir';

export interface RenderOptions {
  /** The marking of what its source has not marked. */
  tlp: Tlp;
  /** The time of the export, in ISO 8601. */
  now: string;
  type?: ExportType;
  /** Whether `withdraw` may be called. */
  hasWithdrawals?: boolean;
  /** Resolves to those of the subjects with these values that the export's reader is to hold. */
  wantedAmong?: (values: string[]) => Promise<Indicator[]>;
  /** Counts an indicator that the format cannot hold, or not whole. The reason is plain ASCII, without a comma. */
  omit?: (reason: string) => void;
}

/** An entry of a list, without its line break. */
export interface Line {
  text: string;
  /** Set if other indicators may give the same entry. A list has one line for each key. */
  key?: string;
}

/**
 * `allowed` has the allow-list's values within the indicator, if the format cuts them out. A list gives lines. A limit may drop the
 * last of them, so the first ones must not block more without those.
 */
type Write = (indicator: Indicator, allowed: string[]) => string | Line[];

export interface Writer {
  head?: string;
  /** Called with each page of indicators, and of withdrawals, before any of them is written. */
  prepare?(database: Database, indicators: Indicator[], withdrawn: Indicator[]): Promise<void>;
  write: Write;
  /** Says that an indicator is no longer active. It is absent if the format's readers would take that for a threat. */
  withdraw?: Write;
  tail?(): string | Promise<string>;
}

export interface ExportFormat {
  mediaType: string;
  /** The types that the format supports, if its consumer takes one type at a time. The first is the default. */
  types?: ExportType[];
  /** Whether its writer gives lines, so that it takes a limit. */
  isList?: boolean;
  /** The types of which it leaves out the parts that are allowed. */
  cutsOut?: SubjectType[];
  /** The types for which its writer may call `omit`. */
  mayOmit?: ExportType[];
  open(options: RenderOptions): Writer;
}

export function textOf(output: string | Line[]): string {
  return typeof output === 'string' ? output : output.reduce((all, { text }) => `${all}${text}\n`, '');
}

export const idOf = ({ id }: { id: string }): string => `indicator--${id}`;

/** A one-line description, such as "malicious file: Emotet". */
export function summaryOf({ verdict, subject, families, cves, threat_names }: Indicator): string {
  const names = [...families, ...cves];
  const known = (names.length > 0 ? names : threat_names).join(', ');
  return `${verdict} ${nounOf(subject.type)}${known && `: ${known}`}`;
}

/** Turns an empty list into undefined, for formats whose JSON must omit it. */
export const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

export function jsonLines(document: (indicator: Indicator, options: RenderOptions) => object): ExportFormat {
  return {
    mediaType: 'application/x-ndjson',
    open: (options) => ({ write: (indicator) => `${JSON.stringify(document(indicator, options))}\n` }),
  };
}
