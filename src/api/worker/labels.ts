// A task's label has two forms. The API's documents give it bare, and the vendor's SDK writes `Token LABEL`.
import type { WireNames } from '../options.js';

const SDK_HEADER = 'x-tiscale-token';
const SDK_PREFIX = 'Token ';

const prefixed = (prefix: string, label: string): string => (label.startsWith(prefix) ? label : prefix + label);

/** The form in which a submission carries `label`. Under the vendor's own header that is the SDK's form, unless configured. */
export function writtenLabel(label: string, { task_label_header, task_label_prefix }: WireNames): string {
  return prefixed(task_label_prefix ?? (task_label_header.toLowerCase() === SDK_HEADER ? SDK_PREFIX : ''), label);
}

/** Every form in which a Worker may hold `label`, depending on who submitted the task. */
export function labelForms(label: string, wireNames: WireNames): string[] {
  return [...new Set([label, prefixed(SDK_PREFIX, label), writtenLabel(label, wireNames)])];
}
