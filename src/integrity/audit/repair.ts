// Makes Postgres and the lake match the archive again. It destroys nothing that the archive cannot replace.
import { chunks, groupBy } from '../../core/collections.js';
import { counted } from '../../core/plural.js';
import { inTimeOrder, parseRawKey, type Selection } from '../../pipeline/publishing/archive.js';
import { storedEventsOf } from '../../pipeline/publishing/messages.js';
import type { Services } from '../../pipeline/services.js';
import type { Event, Kind } from '../../records/kind.js';
import { noteChanged } from '../../sinks/lake/dates.js';
import {
  claimFolderOf,
  dayFolder,
  dayOfFile,
  folderOf,
  isMerged,
  QUARANTINE,
  rootOf,
  tableRootOf,
} from '../../sinks/lake/layout.js';
import { listParquet } from '../../sinks/lake/merges.js';
import { DamagedLakeFile } from '../../sinks/lake/parquet.js';
import { finishErasures } from '../erasure/queue.js';
import { resolveProblems } from '../decisions.js';
import { forgetClaims, readRequests, replay, replayKeys } from '../replay.js';
import { surveyTables, updateTables } from '../../lake/tables/rounds.js';
import { audit, type Audit } from './audit.js';
import { archivedAs, correct } from './correct.js';
import { recordedDifferences } from './differences.js';
import { auditAgain } from '../../pipeline/deployment/audit-progress.js';
import { scanLake } from './scan-lake.js';

const ROWS_AT_ONCE = 100_000;

export interface RepairOptions {
  /** Is told what was found, and what is done about it. */
  say?: (line: string) => void;
  onProgress?: (done: number) => void;
}

function kindOfFile({ catalog }: Services, file: string): Kind {
  const kind = catalog.kinds.find((one) => file.startsWith(rootOf(one)) || file.startsWith(tableRootOf(one)));
  if (!kind) throw new Error(`${file} is in no kind's folder`);
  return kind;
}

/** Moves a file to the same key under quarantine/, and out of its table. */
async function setAside(services: Services, file: string, { say }: RepairOptions): Promise<void> {
  const { backends, config, deployment, retryBackend } = services;
  const { objects, database } = backends;
  const [kind, day] = [kindOfFile(services, file), dayOfFile(file)];
  const folder = isMerged({ key: file }) ? dayFolder(kind, day) : file.replace(/[^/]*$/, '');
  await retryBackend('Setting a lake file aside', async () => {
    const body = await objects.get(file);
    if (body) await objects.put(QUARANTINE + file, body);
    await objects.delete(file);
    await noteChanged(database, await deployment.scope(), kind.name, day ? [day] : []);
  });
  if (isMerged({ key: file })) await surveyTables(services, [kind]);
  else if (config.lake.tables) await updateTables(services, [kind]);
  await forgetClaims(services, claimFolderOf(kind, folder));
  say?.(`Moved ${file} to ${QUARANTINE}${file}.`);
}

/** The raw objects that a readable file's rows come from, or nothing if one of them is lost, so that the file must stay. */
async function originsOf(services: Services, file: string): Promise<string[] | undefined> {
  const keys = new Set<string>();
  const stored = await listParquet(services.backends.objects, file.replace(/[^/]*$/, ''));
  const own = stored.flatMap(({ key, bytes }) => (key === file ? { key, bytes, kind: kindOfFile(services, file) } : []));
  await scanLake(services, own, ({ rawKeys }) => rawKeys.forEach((key) => keys.add(key)));
  // A reference that is no key of the archive is itself damage.
  const origins = [...keys].filter((key) => parseRawKey(key).time);
  for await (const { set } of services.archive.readAll(origins, services.retryBackend)) if (!set) return undefined;
  return origins;
}

/** Gives the wrong rows the archive's values. What a row held of an erased task is not kept. */
async function correctRows(services: Services, { wrongRows }: Audit, { say }: RepairOptions): Promise<void> {
  const { archive, catalog, retryBackend } = services;
  for (const [kind, all] of groupBy(wrongRows, (row) => row.kind))
    for (const rows of chunks(
      all.toSorted((a, b) => (a.rawKey < b.rawKey ? -1 : 1)),
      ROWS_AT_ONCE,
    )) {
      const values = new Set(rows.map(({ id }) => id));
      const events: Event[][] = [];
      let keepsOld = true;
      for await (const { key, set } of archive.readAll([...new Set(rows.map(({ rawKey }) => rawKey))], retryBackend)) {
        keepsOld &&= !set?.pages.some((page) => page.erased);
        events.push(
          (set ? await storedEventsOf(set, key, catalog) : []).flatMap(({ event }) => (values.has(event.event_id) ? event : [])),
        );
      }
      const copies = groupBy(events.flat(), ({ event_id }) => event_id);
      const days = new Set(events.flat().map((event) => dayOfFile(folderOf(kind, event))));
      const rightOf = (stored: Event): Event => archivedAs(copies, stored) ?? stored;
      await retryBackend('Correcting rows', () =>
        correct(services, { kind, column: 'event_id', values, days, rightOf, keepsOld }),
      );
      say?.(`Corrected ${counted(values.size, 'event')} of ${kind.name}.`);
    }
}

/** Removes the files that double events. Resolves to the raw objects that have their other events. */
async function removeDoubles(services: Services, { wrongFiles }: Audit, options: RepairOptions): Promise<string[]> {
  const origins: string[][] = [];
  for (const file of wrongFiles) {
    const keys = await originsOf(services, file);
    if (keys) await setAside(services, file, options);
    else options.say?.(`${file} stays, because it holds events whose raw objects are lost.`);
    origins.push(keys ?? []);
  }
  return origins.flat();
}

/** Audits a range and mends it. Resolves to the audit of the result, whose range is the whole archive if a lake file was damaged. */
export async function repair(
  services: Services,
  range: Selection,
  options: RepairOptions = {},
): Promise<{ result: Audit; range: Selection }> {
  const { say, onProgress } = options;
  // A lake whose files are partly deleted cannot be read until its tables can.
  if (services.config.lake.tables) await surveyTables(services);
  // A file that an erasure has yet to reach must not be copied to quarantine/. One that is damaged holds the erasure up, until it is mended here.
  await finishErasures(services).catch((error: unknown) => {
    if (!(error instanceof DamagedLakeFile)) throw error;
  });
  let result = await audit(services, range, onProgress);
  for (const { source, day, details } of result.rows) for (const detail of details) say?.(`${source} ${day}: ${detail}`);
  while (result.damagedFiles.length > 0) {
    // Nothing tells when a damaged file's events were archived. If this process dies, the rolling audit finds them.
    await auditAgain(services, 0);
    for (const file of result.damagedFiles) await setAside(services, file, options);
    range = {};
    result = await audit(services, range, onProgress);
  }
  await correctRows(services, result, options);
  const keys = inTimeOrder([...result.missingIn, ...(await removeDoubles(services, result, options))]);
  // A database that is new or old needs its checkpoints too, which only a full replay restores.
  const requests = await readRequests(services);
  const needsAll = requests.some(({ restore_cursors }) => restore_cursors);
  if (!needsAll && keys.length + result.wrongRows.length === 0) return { result, range };
  if (needsAll || keys.length > 0)
    say?.(needsAll ? 'Replaying the whole archive.' : `Replaying ${counted(keys.length, 'raw object')}.`);
  await (needsAll ? replay(services, {}, { onProgress }) : replayKeys(services, keys, { onProgress }));
  await finishErasures(services);
  if (services.config.lake.tables) await updateTables(services);
  return { result: await audit(services, range, onProgress), range };
}

/** Closes the gaps of the differences that a repair has made good. */
export async function resolveRepaired(
  services: Services,
  { result, range }: { result: Audit; range: Selection },
  author: string,
): Promise<void> {
  const { from = 0, to = Infinity } = range;
  const wasAudited = (key: string): boolean => {
    const { time } = parseRawKey(key);
    return time ? time >= from && time <= to : from === 0 && to === Infinity;
  };
  const mended = (await recordedDifferences(services)).filter(
    ({ key, isOpen }) => isOpen && wasAudited(key) && !result.differences.has(key),
  );
  const ids = mended.map(({ id }) => id);
  await resolveProblems(services.recorder, 'gaps', ids, { resolution: 'recovered', author });
}
