import { z } from 'zod';
import { problemsOf } from '../api/document.js';
import { readFields, type DroppedField } from '../api/fields.js';
import { isAbsent } from '../api/wire.js';
import { fileReport, type FileReport } from '../api/worker/documents.js';
import { isHex } from '../core/hashes.js';
import { isJsonObject, type Json, type JsonObject } from '../core/json.js';
import { lazy } from '../core/lazy.js';
import { digest, type Envelope } from '../records/kind.js';
import { isBad, verdictOf, type Verdict } from '../records/verdict.js';
import type { WorkerFile } from '../records/worker-task.js';
import type { Reject } from './transform.js';

type FileRow = Omit<WorkerFile, keyof Envelope>;
type TaskColumns = Pick<FileRow, 'task_key' | 'worker' | 'task_id' | 'submitted' | 'processed'>;

interface FileRecord {
  file: FileRow;
  dropped: DroppedField[];
}

/** A page's rejects beyond this many are combined into one dead letter. */
export const MAX_REJECTS = 100;

const fileSchema = lazy(() => z.compile(fileReport));

/** Older reports name the threat only in their scan results, where an engine may also name one for a harmless file. */
function threatName(classification: FileReport['classification'], verdict: Verdict): string | null {
  if (!classification || !isBad(verdict)) return null;
  const agreeing = classification.scan_results.find(
    (scan) => scan.result && !scan.ignored && verdictOf(scan.classification) === verdict,
  );
  return classification.result ?? agreeing?.result ?? null;
}

function describeFile(
  { index, parent, info, classification }: FileReport,
  position: number,
): Omit<FileRow, keyof TaskColumns | 'file_key'> {
  const { file } = info;
  const hashes = Object.fromEntries(file.hashes.map(({ name, value }) => [name.toLowerCase(), value]));
  // A malformed hash is null in its own column, but is still kept in `hashes`.
  const hex = (name: string, digits: number): string | null => {
    const value = hashes[name]?.trim().toLowerCase();
    return isHex(value, digits) ? value : null;
  };
  const verdict = verdictOf(classification?.classification);
  return {
    file_name: file.file_name,
    file_path: file.file_path,
    file_type: file.file_type,
    file_subtype: file.file_subtype,
    size: file.size,
    entropy: file.entropy,
    is_submitted: (index ?? position) === 0,
    file_index: index,
    parent_index: parent,
    sha1: hex('sha1', 40),
    sha256: hex('sha256', 64),
    md5: hex('md5', 32),
    hashes,
    verdict,
    classification: classification?.classification ?? null,
    threat_name: threatName(classification, verdict),
    factor: classification?.factor ?? null,
    rca_factor: classification?.rca_factor ?? null,
    propagated: classification?.propagated ?? null,
  };
}

/** The bad values that `fileReport` and `describeFile` make null by themselves, and that `readFields` therefore never sees. */
function nulledValues(entry: Json, file: ReturnType<typeof describeFile>): DroppedField[] {
  const { parent, info } = entry as { parent?: Json; info: { file: JsonObject } };
  const nulled: DroppedField[] = [];
  const check = (field: string, kept: unknown, value: Json | undefined, what: string): void => {
    if (kept === null && !isAbsent(value)) nulled.push({ field, value: value as Json, reason: `must be ${what}` });
  };
  check('parent', file.parent_index, parent, 'a whole number');
  check('info.file.entropy', file.entropy, info.file.entropy, 'a number');
  for (const name of ['sha1', 'sha256', 'md5'] as const) check(name, file[name], (file.hashes as JsonObject)[name], 'a hash');
  return nulled;
}

/** Reads the entries of a `tc_report`. */
export function readFiles(task: TaskColumns, report: Json[], lenient = false): { records: FileRecord[]; rejects: Reject[] } {
  const records: FileRecord[] = [];
  const mended: FileRow[] = [];
  const rejects: Reject[] = [];
  const occurrences = new Map<string, number>();
  // The key prefers a hash. A file's position shifts when a report leaves files out, and a brief report may lack its path.
  const assignKey = (file: FileRow): void => {
    const name = file.sha1 ?? file.sha256 ?? file.md5 ?? digest(file.file_path ?? file.file_name ?? '');
    const occurrence = occurrences.get(name) ?? 0;
    occurrences.set(name, occurrence + 1);
    file.file_key = `${name}/${occurrence}`;
  };
  for (const [position, entry] of report.entries()) {
    // Validation errors are slow to build, and rejects past the limit are not reported, so skip what is plainly invalid.
    if (rejects.length >= MAX_REJECTS && !(isJsonObject(entry) && entry.info)) continue;
    const { data, dropped, error } = readFields(fileSchema(), entry, { lenient });
    if (error) {
      rejects.push({
        reason: `Invalid file in task ${task.task_key}: ${problemsOf(error)}`,
        payload: entry,
        identity: `${task.task_key}#${position}`,
      });
      continue;
    }
    const described = describeFile(data, position);
    const file = { file_key: '', ...task, ...described };
    if (dropped.length > 0) mended.push(file);
    else assignKey(file);
    records.push({ file, dropped: lenient ? dropped.concat(nulledValues(entry, described)) : dropped });
  }
  // Files with bad fields are numbered last, so that the others have the same keys as in a strict reading.
  mended.forEach(assignKey);
  return { records, rejects };
}
