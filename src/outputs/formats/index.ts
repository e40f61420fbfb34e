import { ecsDocument } from './ecs.js';
import { edl } from './edl.js';
import { jsonLines, type ExportFormat } from './format.js';
import { csv, splunk, suricata } from './lists.js';
import { ocsfEvent } from './ocsf.js';
import { rpz } from './rpz.js';
import { stixBundle } from './stix-bundle.js';
import { zeek } from './zeek.js';

const ALL = {
  ecs: jsonLines(ecsDocument),
  ocsf: jsonLines(ocsfEvent),
  stix: stixBundle,
  splunk,
  zeek,
  suricata,
  csv,
  edl,
  rpz,
};

export type FormatName = keyof typeof ALL;

/** Every export format. */
export const FORMATS: Record<FormatName, ExportFormat> = ALL;

export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];
