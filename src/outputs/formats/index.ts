import { ecsDocument } from './ecs.js';
import { jsonLines, type ExportFormat } from './format.js';
import { csv, splunk, suricata } from './lists.js';
import { ocsfEvent } from './ocsf.js';
import { stixBundle } from './stix-bundle.js';
import { zeek } from './zeek.js';

/** Every export format. */
export const FORMATS = {
  ecs: jsonLines(ecsDocument),
  ocsf: jsonLines(ocsfEvent),
  stix: stixBundle,
  splunk,
  zeek,
  suricata,
  csv,
} satisfies Record<string, ExportFormat>;

export type FormatName = keyof typeof FORMATS;

export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];
