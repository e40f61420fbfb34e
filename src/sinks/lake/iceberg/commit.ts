// A commit creates the next version's metadata file with a write that fails if the key exists, so that of two committers only one
// succeeds. The other starts again, and never uses the objects that it had written.
import { randomInt } from 'node:crypto';
import { monthOf } from '../../../core/calendar.js';
import { groupBy, mapConcurrently, sum } from '../../../core/collections.js';
import { Failure } from '../../../core/failure.js';
import { HOUR } from '../../../core/time.js';
import { dayOfFile, isMerged, tableRootOf } from '../layout.js';
import { encodeManifest, encodeManifestList, type DataFile, type MonthIndex, type NewSnapshot } from './manifests.js';
import { metadataOf, withColumnsOf, type Schema, type Snapshot } from './metadata.js';
import { latestVersion, metadataKey, metadataKeys, OBJECTS_AT_ONCE, Table, versionIn } from './table.js';
import { mergeNameOf } from '../merges.js';

/** A snapshot that has been replaced stays for the readers that are using it, within both of these limits. */
export const KEPT = { snapshots: 100, ms: 6 * HOUR * 1000 };

export interface Changes {
  /** All the files that each of these dates is to have. */
  dates?: Map<string, DataFile[]>;
  /** The new index of each of these months. A date that the index covers must be in `dates` if its merged files have changed. */
  indexes?: Map<string, MonthIndex | undefined>;
  /** The snapshots before this version are dropped now. */
  oldestVersion?: number;
}

export class CommitConflict extends Failure {
  constructor({ kind }: Table) {
    super('unavailable', `Another process has changed the table ${kind.name} meanwhile`);
  }
}

function summaryOf(added: DataFile[], deleted: DataFile[], parent?: Snapshot): Snapshot['summary'] {
  const measures = {
    'data-files': () => 1,
    records: (file: DataFile) => file.rows,
    'files-size': (file: DataFile) => file.bytes,
  };
  const summary: Snapshot['summary'] = {
    'total-delete-files': '0',
    'total-position-deletes': '0',
    'total-equality-deletes': '0',
  };
  for (const [name, measure] of Object.entries(measures)) {
    const [more, fewer] = [sum(added.map(measure)), sum(deleted.map(measure))];
    summary[`added-${name}`] = String(more);
    summary[`${name === 'files-size' ? 'removed' : 'deleted'}-${name}`] = String(fewer);
    summary[`total-${name}`] = String(Number(parent?.summary[`total-${name}`] ?? 0) + more - fewer);
  }
  const keepsRows = summary['added-records'] === summary['deleted-records'] && added.every(isMerged);
  return { operation: deleted.length === 0 ? 'append' : keepsRows ? 'replace' : 'overwrite', ...summary };
}

/** Writes the manifests of the months that change, and their list. */
async function writeSnapshot(table: Table, changes: Changes, schema: Schema, timeMs: number): Promise<Snapshot> {
  const { objects, kind, snapshot: parent } = table;
  const { dates = new Map<string, DataFile[]>(), indexes } = changes;
  const snapshot: NewSnapshot = { id: randomInt(1, 2 ** 48), version: table.version + 1, schema, location: objects.location };
  const prefix = `${tableRootOf(kind)}manifests/${table.newName()}`;
  const manifests = await table.manifests();
  const changed = groupBy(dates, ([day]) => monthOf(day));
  const months = new Set([...changed.keys(), ...(indexes?.keys() ?? []), ...(table.hasMoved ? manifests.keys() : [])]);

  const written = await mapConcurrently(months, OBJECTS_AT_ONCE, async (month) => {
    const { files: before, index } = await table.month(month);
    const files = [
      ...before.filter(({ key }) => !dates.has(dayOfFile(key))),
      ...(changed.get(month) ?? []).flatMap(([, some]) => some),
    ];
    const kept = new Set(files.map(({ key }) => key));
    const content = {
      files,
      index: indexes?.has(month) ? indexes.get(month) : index,
      deleted: before.filter(({ key }) => !kept.has(key)),
    };
    manifests.delete(month);
    if (files.length > 0) {
      const { body, entry } = await encodeManifest(`${prefix}-${month}.avro`, content, snapshot);
      await objects.put(`${prefix}-${month}.avro`, body);
      manifests.set(month, entry);
    }
    return content;
  });
  const added = written.flatMap(({ files }) => files.filter((file) => !file.added));
  const deleted = written.flatMap((content) => content.deleted);
  await objects.put(`${prefix}-list.avro`, await encodeManifestList([...manifests.values()], snapshot));
  return {
    'snapshot-id': snapshot.id,
    'parent-snapshot-id': parent?.['snapshot-id'],
    'sequence-number': snapshot.version,
    'timestamp-ms': timeMs,
    'schema-id': schema['schema-id'],
    'manifest-list': `${objects.location}${prefix}-list.avro`,
    summary: summaryOf(added, deleted, parent),
  };
}

function withoutExpired(snapshots: Snapshot[], nowMs: number, oldestVersion = 0): Snapshot[] {
  return snapshots.slice(-KEPT.snapshots).filter((snapshot, index, all) => {
    const replacedMs = all[index + 1]?.['timestamp-ms'];
    return replacedMs === undefined || (nowMs - replacedMs < KEPT.ms && snapshot['sequence-number'] >= oldestVersion);
  });
}

/**
 * Commits the changes, with any that the table needs of itself: its creation, new columns, a new location or name, and the
 * expiry of snapshots. If there are none it writes nothing. Resolves to the table as it is then.
 */
export async function commit(table: Table, changes: Changes = {}): Promise<Table> {
  const { objects, kind, state } = table;
  // Readers refuse a table whose times run backwards.
  const timeMs = Math.max(Date.now(), state['last-updated-ms'] + 1);
  const schemas = withColumnsOf(kind, state.schemas);
  const hasNewFiles = !!changes.dates?.size || !!changes.indexes?.size || (table.hasMoved && !!table.snapshot);
  const added = hasNewFiles ? [await writeSnapshot(table, changes, schemas.at(-1) as Schema, timeMs)] : [];
  const snapshots = withoutExpired([...(table.hasMoved ? [] : state.snapshots), ...added], timeMs, changes.oldestVersion);
  const isOutdated = table.hasMoved || table.hasOldName || schemas !== state.schemas;
  if (!hasNewFiles && !isOutdated && snapshots.length === state.snapshots.length) return table;

  const next = { ...state, location: Table.locationOf(objects, kind), 'last-updated-ms': timeMs, schemas, snapshots };
  const [version, body] = [table.version + 1, Buffer.from(JSON.stringify(metadataOf(next)))];
  // A process that was paused for long may create a version that has expired and been deleted since.
  if (!(await objects.create(metadataKey(kind, version), body)) || (await latestVersion(objects, kind)) !== version)
    throw new CommitConflict(table);
  return new Table(objects, kind, version, next);
}

/**
 * Deletes the objects under iceberg/ that no snapshot refers to. Those are the ones that were written for the oldest snapshot or
 * before it, and that it does not refer to. No later version can take them up, so this is safe however old `table` is.
 */
export async function deleteUnreferenced(table: Table): Promise<void> {
  const { objects, kind } = table;
  const [oldest] = table.state.snapshots;
  if (!oldest) return;
  const months = await table.months(oldest);
  const referenced = new Set([
    ...metadataKeys(kind, oldest['sequence-number']),
    ...(await table.manifestObjects(oldest)).map(({ key }) => key),
    ...months.flatMap(({ index }) => index?.key ?? []),
    ...months.flatMap(({ files }) => files.filter(isMerged).map(({ key }) => mergeNameOf(key))),
  ]);
  const unreferenced: string[] = [];
  for await (const { key } of objects.list(tableRootOf(kind)))
    if (versionIn(key) <= oldest['sequence-number'] && !referenced.has(key) && !referenced.has(mergeNameOf(key)))
      unreferenced.push(key);
  await mapConcurrently(unreferenced, OBJECTS_AT_ONCE, (key) => objects.delete(key));
}
