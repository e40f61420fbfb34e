import { integer, json, md5, optional, sha1, sha256, text, time, verdict } from './columns.js';
import { defineKind, type Envelope, type EventOf } from './kind.js';

/** A file that a Worker let pass in one task, and that was called bad afterwards. */
export const findings = defineKind({
  name: 'findings',
  columns: {
    /** Rises in the order in which the findings were made. */
    cursor: integer,
    found_at: time,
    task_key: text,
    worker: text,
    task_id: integer,
    submitted: time,
    custom_data: optional(json),
    file_key: text,
    file_name: optional(text),
    file_path: optional(text),
    sha1: optional(sha1),
    sha256: optional(sha256),
    md5: optional(md5),
    worker_verdict: verdict,
    verdict,
    families: json,
    /** What the sources that call the file bad had said by then. */
    evidence: json,
  },
  identity: (row) => [row.task_key, row.file_key],
  identityTime: 'submitted',
  key: (row) => row.task_key,
});

export type Finding = Omit<EventOf<typeof findings>, keyof Envelope>;
