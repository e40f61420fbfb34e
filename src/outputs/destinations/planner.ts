// Works out the next messages, by comparing what `export` would give now with what the receiver holds.
import type { Database } from '../../backends/database/database.js';
import { BOOKKEEPING_SECONDS } from '../../backends/database/old-rows.js';
import { filterOf, type Destination } from '../../config/destinations.js';
import type { IntelOptions } from '../../config/intel.js';
import { isoTime } from '../../core/time.js';
import { findingMatcher, hasType, matcher, matchesUntil } from '../export/filter.js';
import { readIndicators, subjectsOf } from '../../intel/find.js';
import { findingsAt, listFindings, type ListedFinding } from '../../intel/findings/list.js';
import { uuidOf } from '../formats/format.js';
import { bareFacts, endedAt, factsOf, type Indicator } from '../../intel/indicator.js';
import { byIndex } from '../../intel/sightings.js';
import { digest } from '../../records/kind.js';
import { isBad } from '../../records/verdict.js';
import type { Batch, Delivery, Ledger, Planned } from './ledger.js';
import { readQueue } from './queue.js';
import type { Message, Receiver } from './receivers/receiver.js';

type Draft = Omit<Planned, 'message'> & { message: Message };

export interface Target {
  destination: Destination;
  receiver: Receiver;
  intel: IntelOptions;
  database: Database;
}

/** Messages that have failed this often go after the others, so that one which can never be sent holds up no other. */
const ATTEMPTS_IN_ORDER = 3;

export class Planner {
  constructor(
    private readonly target: Target,
    private readonly ledger: Ledger,
  ) {}

  /** The next batch: new findings, retries, a part of the queue, and what is due by its age. There is none if nothing waits. */
  async next(): Promise<Batch | undefined> {
    const { database, destination, receiver } = this.target;
    const { ledger } = this;
    const limit = receiver.limits.batch;
    const version = await ledger.nextVersion();
    const cursor = ledger.state.finding_cursor;
    const findings = destination.send.includes('findings') ? await listFindings(database, cursor, limit) : [];
    const slices = await readQueue(database, ledger.state.id, limit);
    const queued = slices.flatMap(({ subjects }) => subjects.filter((subject) => subject !== null));
    const due = [...(await ledger.dueForRetry(limit)), ...(await ledger.dueByAge(limit - queued.length))];
    if (findings.length + slices.length + due.length === 0) return undefined;

    const dueFindings = due.filter(({ type }) => type === 'finding');
    const subjects = [...queued, ...due.filter(({ type }) => type !== 'finding').map(({ subject }) => subject)];
    const mayBeHeld = new Set(slices.flatMap((slice) => (slice.may_be_held ? slice.subjects : [])));
    const drafts = [
      ...(await this.draftFindings(findings, dueFindings, version)),
      ...(await this.draftIndicators(subjects, version, mayBeHeld)),
    ];
    const sent = new Set(drafts.map(({ id }) => id));
    const dropped = dueFindings.map(({ id }) => id).filter((id) => !sent.has(id));
    return { version, planned: await this.encode(drafts), dropped, slices, findingCursor: findings.at(-1)?.cursor ?? cursor };
  }

  /** A batch of today's message about one subject, whatever the receiver holds. It is empty if there is nothing to say. */
  async again(type: Message['type'], subject: string): Promise<Batch> {
    const { ledger } = this;
    const version = await ledger.nextVersion();
    const drafts =
      type === 'finding'
        ? await this.draftFindings(await findingsAt(this.target.database, [Number(subject)]), [], version)
        : await this.draftIndicators([subject], version, new Set(), true);
    return { version, planned: await this.encode(drafts), dropped: [], slices: [], findingCursor: ledger.state.finding_cursor };
  }

  private async encode(drafts: Draft[]): Promise<Planned[]> {
    const rank = ({ attempts }: Draft): number => Math.floor(attempts / ATTEMPTS_IN_ORDER);
    const sorted = drafts.toSorted((a, b) => rank(a) - rank(b));
    const encoded = await this.target.receiver.encode(sorted.map(({ message }) => message));
    return encoded.map((message, place) => ({ ...(sorted[place] as Draft), message }));
  }

  private async draftFindings(fresh: ListedFinding[], due: Delivery[], version: number): Promise<Draft[]> {
    const { database, destination } = this.target;
    if (!destination.send.includes('findings')) return [];
    const attempts = new Map(due.map((row) => [Number(row.subject), row.attempts]));
    const retried = due.length > 0 ? await findingsAt(database, [...attempts.keys()]) : [];
    const all = [...retried, ...fresh.filter(({ cursor }) => !attempts.has(cursor))];
    return all.filter(findingMatcher(filterOf(destination), Date.now() / 1000)).map((finding) => {
      const common = { id: uuidOf(`finding ${finding.event_id}`), type: 'finding', version } as const;
      const row = { subject: String(finding.cursor), digest: null, due_ms: null, ends_ms: null };
      return { ...common, ...row, attempts: attempts.get(finding.cursor) ?? 0, message: { ...common, finding } };
    });
  }

  /** Whether a receiver that we know nothing of may hold an indicator that it should not. */
  private mayHaveBeenSent(indicator: Indicator): boolean {
    const { destination, intel } = this.target;
    const { type, family } = filterOf(destination);
    const isOfFamily = matcher({ family, include_inactive: true }, 0);
    const isRecent =
      (indicator.last_seen ?? '') >= isoTime(Math.max(0, Date.now() / 1000 - intel.active_for - BOOKKEEPING_SECONDS));
    return isRecent && hasType(indicator, type) && (!isBad(indicator.verdict) || isOfFamily(indicator));
  }

  private async draftIndicators(
    values: string[],
    newVersion: number,
    mayBeHeld: Set<unknown>,
    isForced = false,
  ): Promise<Draft[]> {
    if (values.length === 0) return [];
    const { database, destination, receiver, intel } = this.target;
    const { ids, indicators, rows } = await byIndex(database, async (sql) => {
      const subjects = await subjectsOf(sql, values);
      const ids = new Map(subjects.map((subject) => [subject, uuidOf(subject)]));
      const options = { active_for: intel.active_for, private: !!destination.include_private };
      return {
        ids,
        indicators: await readIndicators(sql, subjects, options),
        rows: await this.ledger.find(sql, [...ids.values()]),
      };
    });
    const held = new Map(rows.map((row) => [row.id, row]));
    const nowMs = Date.now();
    const filter = filterOf(destination);
    const isWanted = destination.send.includes('indicators') ? matcher(filter, nowMs / 1000) : () => false;
    const salt = `${this.ledger.state.generation} ${intel.tlp} ${intel.refresh}`;

    return [...ids].flatMap(([subject, id]): Draft | [] => {
      const [indicator, row] = [indicators.get(subject), held.get(id)];
      const type = indicator && isWanted(indicator) ? 'indicator' : 'withdrawal';
      const isHeld = row !== undefined || (indicator && mayBeHeld.has(subject) && this.mayHaveBeenSent(indicator));
      if (type === 'withdrawal' && !isHeld && !(isForced && values.includes(subject))) return [];
      const facts = indicator ? factsOf(indicator) : bareFacts(subject);
      const content = digest(type === 'indicator' ? salt + JSON.stringify(facts) : type);
      const isSame = !isForced && row?.digest === content;
      if (isSame && !row.is_open && (row.due_ms ?? Infinity) > nowMs) return [];

      const { version, attempts } = isSame && row.is_open ? row : { version: newVersion, attempts: 0 };
      const ends = type === 'indicator' ? matchesUntil(filter, facts) : Infinity;
      const due = type === 'indicator' ? Math.min(ends, nowMs + (receiver.refreshSeconds ?? Infinity) * 1000) : Infinity;
      const updated_at = indicator?.updated_at ?? new Date(version).toISOString();
      const sent = { updated_at, ...(type === 'indicator' ? facts : endedAt(facts, Math.min(nowMs, version))) };
      const [due_ms, ends_ms] = [due < Infinity ? due : null, ends < Infinity ? ends : null];
      const message = { id, type, version, indicator: sent } as const;
      return { id, type, subject, digest: content, version, attempts, due_ms, ends_ms, message };
    });
  }
}
