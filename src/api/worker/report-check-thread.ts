// A quick check of a report, which may be very large. Small reports are checked on the main thread, and large ones in a worker
// thread.
import { isJsonObject } from '../../core/json.js';
import { asBuffer } from '../../core/thread.js';

/** Real reports nest about ten levels, and hold a value for every 25 bytes or so. */
export const MAX_REPORT_DEPTH = 100;
export const MAX_REPORT_VALUES = 15_000_000;

export type ReportCheck =
  | { problem: 'not_json' | 'too_deep' | 'too_many_values' }
  | {
      /** The distinct `worker_hostname`s of its tasks. */
      hostnames: string[];
      /** These two describe a report of a single task. A report view may have renamed the fields that they are read from. */
      submitted: unknown;
      report: 'present' | 'pending' | 'absent';
    };

const [QUOTE, COMMA, BACKSLASH, OPEN, CLOSE] = [0x22, 0x2c, 0x5c, 0x7b, 0x7d];

/** Checks the limits on the raw bytes, because parsing too deep or too large a report would exhaust the stack or the memory. */
function exceededLimit(body: Uint8Array): 'too_deep' | 'too_many_values' | undefined {
  for (let index = 0, depth = 0, values = 0; index < body.length; index++) {
    const byte = body[index] ?? 0;
    if (byte === QUOTE) {
      for (index++; index < body.length && body[index] !== QUOTE; index++) if (body[index] === BACKSLASH) index++;
      continue;
    }
    // Square and curly brackets differ only in bit 0x20, so this matches both.
    const opens = (byte | 0x20) === OPEN;
    if (opens && ++depth > MAX_REPORT_DEPTH) return 'too_deep';
    if ((byte | 0x20) === CLOSE) depth--;
    if ((opens || byte === COMMA) && ++values > MAX_REPORT_VALUES) return 'too_many_values';
  }
}

export default function check(body: Uint8Array): ReportCheck {
  const problem = exceededLimit(body);
  if (problem) return { problem };
  let document: unknown;
  try {
    document = JSON.parse(asBuffer(body).toString().trimStart());
  } catch {
    return { problem: 'not_json' };
  }
  const names = [document].flat().map((task) => isJsonObject(task) && task.worker_hostname);
  const { submitted, processed, tc_report } = isJsonObject(document) ? document : {};
  return {
    hostnames: [...new Set(names.filter((name) => typeof name === 'string'))],
    submitted,
    report: tc_report ? 'present' : tc_report === null || processed === null ? 'pending' : 'absent',
  };
}
