import type { Database } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { KINDS } from '../records/index.js';
import { digest } from '../records/kind.js';
import { placeOf, RawArchive } from './archive.js';
import { takeCensus, type Census, type Copy, type Place } from './audit-census.js';
import type { Pipeline } from './pipeline.js';
import { isSuperseded } from './retention.js';
import { Spill } from './spill.js';

export const AUDIT_COUNTS = [
  'records',
  'postgres',
  'lake',
  'in_flight',
  'retired',
  'dead_letters',
  'gaps',
  'differences',
] as const;

/** The books of one source, for the day on which its pages were archived. */
export interface AuditRow extends Record<(typeof AUDIT_COUNTS)[number], number> {
  source: string;
  day: string;
  /** Its differences, by their cause. */
  details: string[];
}

export interface Audit {
  rows: AuditRow[];
  /** The raw objects that hold the events that are missing. */
  toReplay: string[];
  /** Nothing is written beside a lake file that cannot be read, so one keeps the rest from being repaired. */
  repairable: boolean;
}

const MOST_CAUSES = 100;
const MOST_NAMED = 5;

/** What is wrong with some events, and the first of them. */
interface Finding {
  count: number;
  named: string[];
}

type Account = Omit<AuditRow, 'details'> & { findings: Map<string, Finding> };

function inWords(cause: string, { count, named }: Finding): string {
  return `${named.join(', ')}${count > named.length ? ` and ${count - named.length} more` : ''}: ${cause}`;
}

const one = (name: string): Finding => ({ count: 1, named: [name] });

function note(findings: Map<string, Finding>, key: string, { count, named }: Finding): void {
  const before = findings.get(key) ?? { count: 0, named: [] };
  findings.set(key, { count: before.count + count, named: [...before.named, ...named].slice(0, MOST_NAMED) });
}

class Books {
  private readonly rows = new Map<string, Account>();
  /** The same rows by raw key, which is costly to read again for each event. */
  private readonly byRawKey = new Map<string, Account>();
  readonly toReplay = new Set<string>();
  /** Stored events that no audited raw object gave, by their raw key. */
  private readonly strays = new Map<string, Finding>();

  constructor(
    private readonly database: Database,
    private readonly census: Census,
    /** The fingerprints of the dead letters that the sinks have made. */
    private readonly refused: Set<string>,
  ) {}

  result(): AuditRow[] {
    const sorted = [...this.rows].sort(([a], [b]) => (a < b ? -1 : 1));
    return sorted.map(([, { findings, ...row }]) => ({
      ...row,
      details: [...findings].map(([cause, finding]) => inWords(cause, finding)),
    }));
  }

  differ(rawKey: string, cause: string, finding: Finding): void {
    const row = this.rowOf(rawKey);
    row.differences += finding.count;
    note(row.findings, row.findings.has(cause) || row.findings.size < MOST_CAUSES ? cause : 'other differences', finding);
  }

  async balance(events: Map<string, Copy[]>): Promise<void> {
    const has = (copies: Copy[], place: Place): boolean => copies.some((copy) => copy[1] === place);
    const lacking = (place: Place): string[] =>
      [...events].filter(([, copies]) => has(copies, 'archive') && !has(copies, place)).map(([event]) => event);
    // The copy that Postgres holds may be from before the audit's start.
    for (const [name, some] of groupBy(lacking('postgres'), (event) => event.split(' ')[0])) {
      const table = KINDS.find((kind) => kind.name === name)?.table;
      const select = `SELECT event_id FROM threatweir.${table} WHERE event_id = ANY ($1)`;
      for (const { event_id } of await this.database.query<{ event_id: string }>(select, [
        some.map((event) => event.split(' ')[1]),
      ]))
        events.get(`${name} ${event_id}`)?.push(['', 'postgres', '', null]);
    }
    await this.spareCurrent(lacking('postgres').flatMap((event) => events.get(event) ?? []));
    const claims = await this.database.query<{ event_id: string; key: string }>(
      'SELECT event_id, key FROM threatweir.lake_claims JOIN threatweir.lake_files ON id = file WHERE event_id = ANY ($1)',
      [lacking('lake').map((event) => event.split(' ')[1])],
    );
    const files = new Map(claims.map(({ event_id, key }) => [event_id, key]));
    for (const [event, copies] of events)
      this.enter(
        event,
        groupBy(copies, ([, place]) => place),
        files,
      );
  }

  /** A stray is no difference if its raw object is outside the audit, or has been written since that began. */
  async judgeStrays(archive: RawArchive, since: number): Promise<void> {
    const present = new Set(this.strays.size > 0 ? await archive.keys({ from: since }) : []);
    for (const [key, finding] of this.strays) {
      if (this.census.keys.has(key)) this.differ(key, `stored, but not in the raw object ${key}`, finding);
      else if (!present.has(key) && !(placeOf(key).time < since))
        this.differ(key, `stored, but the raw object ${key} is gone`, finding);
    }
  }

  /** Retention does not excuse the lack of a snapshot that nothing has superseded. */
  private async spareCurrent(copies: Copy[]): Promise<void> {
    for (const [kind, retention] of this.census.retentions) {
      const own = copies.filter(([event, , , , snapshot]) => snapshot && event.startsWith(`${kind.name} `));
      if (own.length === 0) continue;
      const current = await this.database.query<{ event_id: string }>(
        `SELECT event_id FROM jsonb_populate_recordset(NULL::threatweir.${kind.table}, $1::text::jsonb) AS old WHERE NOT ${isSuperseded(kind, retention)}`,
        [JSON.stringify(own.map((copy) => copy[4]))],
      );
      const events = new Set(current.map(({ event_id }) => `${kind.name} ${event_id}`));
      for (const copy of own) if (events.has(copy[0])) copy[3] = null;
    }
  }

  private enter(event: string, places: Map<Place, Copy[]>, claimedFiles: Map<string, string>): void {
    const [kind = '', id = ''] = event.split(' ');
    const [archived = [], inLake = []] = [places.get('archive'), places.get('lake')];
    const [, , rawKey = '', until = null] = archived[0] ?? places.get('postgres')?.[0] ?? inLake[0] ?? [];
    if (inLake.length > 1)
      this.differ(
        rawKey,
        `in the lake ${inLake.length} times, in ${inLake
          .map((copy) => copy[3])
          .sort()
          .join(' and ')}`,
        one(event),
      );
    if (archived.length === 0) {
      // A later version may read what an earlier one rejected.
      if (!(places.has('postgres') || inLake[0]) || (kind === 'dead_letters' && this.census.keys.has(rawKey))) return;
      return note(this.strays, rawKey, one(event));
    }
    const row = this.rowOf(rawKey);
    const isRecord = kind !== 'gaps' && kind !== 'dead_letters';
    row[isRecord ? 'records' : kind]++;
    let inFlight = false;
    for (const sink of ['postgres', 'lake'] as const) {
      if (places.has(sink)) row[sink] += +isRecord;
      else if (places.has(`to ${sink}`) || archived.some(([, , key]) => this.census.pending.has(key))) inFlight = true;
      else if (sink === 'postgres' && until !== null && Number(until) <= Date.now() / 1000) row.retired++;
      else if (sink === 'lake' || !this.refused.has(digest(id))) {
        this.toReplay.add(rawKey);
        const file = claimedFiles.get(id);
        this.differ(
          rawKey,
          `missing from ${sink === 'postgres' ? 'Postgres' : `the lake${file ? `, which had the file ${file}` : ''}`}`,
          one(event),
        );
      }
    }
    row.in_flight += +inFlight;
  }

  private rowOf(rawKey: string): Account {
    const known = this.byRawKey.get(rawKey);
    if (known) return known;
    const { source, day } = placeOf(rawKey);
    const zeros = Object.fromEntries(AUDIT_COUNTS.map((name) => [name, 0]));
    const row = this.rows.get(`${source} ${day}`) ?? ({ source, day, ...zeros, findings: new Map() } as Account);
    this.rows.set(`${source} ${day}`, row);
    this.byRawKey.set(rawKey, row);
    return row;
  }
}

/** Compares the events of the raw objects from the Unix second `since` on with what the sinks hold. It changes nothing. */
export async function audit(pipeline: Pipeline, since: number, onProgress?: (done: number) => void): Promise<Audit> {
  const { database, objects } = pipeline.backends;
  const copies = new Spill<Copy>();
  try {
    const census = await takeCensus(pipeline, since, copies, onProgress);
    const refused = await database.query<{ fingerprint: string }>(
      "SELECT fingerprint FROM threatweir.dead_letters WHERE source = 'topics'",
    );
    const books = new Books(database, census, new Set(refused.map(({ fingerprint }) => fingerprint)));
    for (const { key, problem } of census.unreadable) books.differ(key, `cannot be read (${problem})`, one(key));
    for (const part of copies.parts()) await books.balance(part);
    await books.judgeStrays(new RawArchive(objects), since);
    const repairable = !census.unreadable.some(({ key }) => key.startsWith('lake/'));
    return { rows: books.result(), repairable, toReplay: [...census.keys].filter((key) => books.toReplay.has(key)) };
  } finally {
    copies.remove();
  }
}
