import type { Sql } from '../../backends/database/database.js';
import type { ExportType } from '../../config/export-filter.js';
import type { Tlp } from '../../records/marking.js';
import type { Indicator } from '../../intel/indicator.js';
import { nounOf } from '../../intel/subjects/index.js';

export const PROVIDER = 'threatweir';

export interface RenderOptions {
  /** The marking of what its source has not marked. */
  tlp: Tlp;
  /** The time of the export, in ISO 8601. */
  now: string;
  type?: ExportType;
  /** Present if `withdraw` may be called. It resolves to those of the subjects with these values that the export's reader is to keep. */
  stillWanted?: (values: string[]) => Promise<Indicator[]>;
}

export interface Writer {
  head?: string;
  /** Called with each page of indicators, and of withdrawals, before any of them is written. */
  prepare?(sql: Sql, indicators: Indicator[], withdrawn: Indicator[]): Promise<void>;
  write: (indicator: Indicator) => string;
  /** Says that an indicator is no longer active. It is absent if the format's readers would take that for a threat. */
  withdraw?: (indicator: Indicator) => string;
  tail?(): string;
}

export interface ExportFormat {
  mediaType: string;
  /** The types that the format supports, if its consumer takes one type at a time. The first is the default. */
  types?: ExportType[];
  open(options: RenderOptions): Writer;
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
