import { groupBy } from '../../core/collections.js';
import { TOPICS_SOURCE } from '../../pipeline/consuming/sink-consumer.js';
import { parseRawKey } from '../../pipeline/publishing/archive.js';
import { isSuperseded } from '../../pipeline/retention.js';
import type { Services } from '../../pipeline/services.js';
import { digest, type Kind } from '../../records/kind.js';
import { SINK_NAMES } from '../../sinks/index.js';
import { takeCensus, type Census, type Copy, type Place } from './census.js';
import { addSample, AuditReport, sampleOf, type AuditRow, type Sample } from './report.js';
import { Spill } from './spill.js';

export interface Audit {
  rows: AuditRow[];
  /** The raw objects that hold the missing events. */
  toReplay: string[];
  /** False if a lake file cannot be read. Nothing can be written to that file's folder, so a repair would hang. */
  repairable: boolean;
}

/** One event, with all its copies by their place. */
interface Located {
  kind: string;
  id: string;
  places: Map<Place, Copy[]>;
}

const isMissingFrom = ({ places }: Located, place: Place): boolean => places.has('archive') && !places.has(place);

/** Compares the copies of each event with each other, and writes what it finds into a report. */
class Comparison {
  readonly report = new AuditReport();
  readonly toReplay = new Set<string>();
  /** The stored events that none of the audited raw objects holds, by the raw key that they refer to. */
  private readonly orphans = new Map<string, Sample>();

  constructor(
    private readonly services: Services,
    private readonly census: Census,
    /** The fingerprints of the dead letters that the sinks have made. */
    private readonly refused: Set<string>,
  ) {}

  async compare(events: Located[]): Promise<void> {
    const byKind = groupBy(events, ({ kind }) => kind);
    for (const kind of this.services.catalog.kinds) {
      const missing = (): Located[] => byKind.get(kind.name)?.filter((event) => isMissingFrom(event, 'postgres')) ?? [];
      await this.findOlderRows(kind, missing());
      await this.requireCurrentSnapshots(kind, missing());
    }
    const claims = await this.services.backends.database.query<{ event_id: string; key: string }>(
      'SELECT event_id, key FROM threatweir.lake_claims JOIN threatweir.lake_files ON id = file WHERE event_id = ANY ($1)',
      [events.filter((event) => isMissingFrom(event, 'lake')).map(({ id }) => id)],
    );
    const claimedFiles = new Map(claims.map(({ event_id, key }) => [event_id, key]));
    for (const event of events) this.compareEvent(event, claimedFiles.get(event.id));
  }

  /** An orphan is not a difference if its raw object is older than the audited range, or was written after the census. */
  async reportOrphans(since: number): Promise<void> {
    const present = new Set(this.orphans.size > 0 ? await this.services.archive.keys({ from: since }) : []);
    for (const [key, sample] of this.orphans) {
      if (this.census.keys.has(key)) this.report.addDifference(key, `stored, but not in the raw object ${key}`, sample);
      else if (!present.has(key) && !(parseRawKey(key).time < since))
        this.report.addDifference(key, `stored, but the raw object ${key} is gone`, sample);
    }
  }

  /** An event may have been served twice. Postgres then holds the first copy, which the census misses if it is older than the range. */
  private async findOlderRows(kind: Kind, missing: Located[]): Promise<void> {
    if (missing.length === 0) return;
    const select = `SELECT event_id FROM threatweir.${kind.table} WHERE event_id = ANY ($1)`;
    const rows = await this.services.backends.database.query<{ event_id: string }>(select, [missing.map(({ id }) => id)]);
    const found = new Set(rows.map(({ event_id }) => event_id));
    for (const { id, places } of missing) if (found.has(id)) places.set('postgres', []);
  }

  /** Retention keeps the latest snapshot of a subject, so age does not excuse a missing snapshot that nothing has superseded. */
  private async requireCurrentSnapshots(kind: Kind, missing: Located[]): Promise<void> {
    const snapshots = missing.flatMap(({ places }) => places.get('archive') ?? []).filter(({ snapshot }) => snapshot);
    if (!kind.retention || snapshots.length === 0) return;
    const rows = await this.services.backends.database.query<{ event_id: string }>(
      `SELECT event_id FROM jsonb_populate_recordset(NULL::threatweir.${kind.table}, $1::text::jsonb) AS old WHERE NOT ${isSuperseded(kind, kind.retention)}`,
      [JSON.stringify(snapshots.map(({ snapshot }) => snapshot))],
    );
    const current = new Set(rows.map(({ event_id }) => event_id));
    for (const copy of snapshots) if (current.has(copy.id)) copy.keptUntil = undefined;
  }

  private compareEvent({ kind, id, places }: Located, claimedFile?: string): void {
    const sample = sampleOf(`${kind} ${id}`);
    const [archived = [], inLake = []] = [places.get('archive'), places.get('lake')];
    const { rawKey = '', keptUntil = Infinity } = archived[0] ?? places.get('postgres')?.[0] ?? inLake[0] ?? {};
    if (inLake.length > 1) {
      const files = inLake.map(({ file }) => file).sort();
      this.report.addDifference(rawKey, `in the lake ${inLake.length} times, in ${files.join(' and ')}`, sample);
    }
    if (archived.length === 0) {
      const isStored = places.has('postgres') || places.has('lake');
      // A dead letter is not an orphan if its page is there: this version may accept what an earlier one rejected.
      if (isStored && !(kind === 'dead_letters' && this.census.keys.has(rawKey))) addSample(this.orphans, rawKey, sample);
      return;
    }
    const tally = this.report.tallyOf(rawKey);
    const isRecord = kind !== 'gaps' && kind !== 'dead_letters';
    const isPending = archived.some((copy) => this.census.pending.has(copy.rawKey ?? ''));
    tally[isRecord ? 'records' : kind]++;
    let inFlight = false;
    for (const sink of SINK_NAMES) {
      if (places.has(sink)) tally[sink] += +isRecord;
      else if (places.has(`to ${sink}`) || isPending) inFlight = true;
      else if (sink === 'postgres' && keptUntil <= Date.now() / 1000) tally.retired++;
      else if (sink === 'lake' || !this.refused.has(digest(id))) {
        this.toReplay.add(rawKey);
        const store = sink === 'postgres' ? 'Postgres' : `the lake${claimedFile ? `, which had the file ${claimedFile}` : ''}`;
        this.report.addDifference(rawKey, `missing from ${store}`, sample);
      }
    }
    tally.in_flight += +inFlight;
  }
}

function locate(copies: [Copy, ...Copy[]]): Located {
  const [{ kind, id }] = copies;
  return { kind, id, places: groupBy(copies, ({ place }) => place) };
}

/** Compares the events that were archived from the Unix second `since` on with what the sinks hold. It changes nothing. */
export async function audit(services: Services, since: number, onProgress?: (done: number) => void): Promise<Audit> {
  const copies = new Spill<Copy>(({ kind, id }) => `${kind} ${id}`);
  try {
    const census = await takeCensus(services, since, copies, onProgress);
    const refused = await services.backends.database.query<{ fingerprint: string }>(
      'SELECT fingerprint FROM threatweir.dead_letters WHERE source = $1',
      [TOPICS_SOURCE],
    );
    const comparison = new Comparison(services, census, new Set(refused.map(({ fingerprint }) => fingerprint)));
    const { report, toReplay } = comparison;
    for (const { key, problem } of census.unreadable) report.addDifference(key, `cannot be read (${problem})`, sampleOf(key));
    for (const groups of copies.parts()) await comparison.compare(groups.map(locate));
    await comparison.reportOrphans(since);
    const repairable = !census.unreadable.some(({ key }) => key.startsWith('lake/'));
    return { rows: report.rows(), repairable, toReplay: [...census.keys].filter((key) => toReplay.has(key)) };
  } finally {
    copies.remove();
  }
}
