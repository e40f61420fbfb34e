// Brings every other copy of some tasks into line with the archive, from which they have been erased.
import { constants, gunzipSync } from 'node:zlib';
import { listAll } from '../../backends/objects/objects.js';
import { dayOf } from '../../core/calendar.js';
import { groupBy, mapConcurrently } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { gunzip, gzip } from '../../core/gzip.js';
import { parseJson, stringifyJson } from '../../core/json.js';
import { writeOrReject } from '../../pipeline/consuming/write.js';
import { keptUntil, retentionOf } from '../../pipeline/retention.js';
import type { Services } from '../../pipeline/services.js';
import { erased, ERASED_KINDS, type ClaimsOn } from '../../records/erasure.js';
import { findings } from '../../records/finding.js';
import type { Event, Kind } from '../../records/kind.js';
import { lineOf, toLines } from '../../records/lines.js';
import { openSinks, type SinkName } from '../../sinks/index.js';
import { archivedAs, correct, type Corrected } from '../audit/correct.js';
import { secondOf } from './task-objects.js';

/** How often rows may turn up again, as when a sink was in the middle of writing them. */
const MAX_ROUNDS = 5;

/** The start of an overflow object, which has its event's envelope and its task's key. */
const HEAD_BYTES = 8192;

export class StoreEraser {
  private readonly copies: Map<string, Event[]>;
  /** The rows whose raw objects have expired. Only they can lead to the dead letters and bad fields of their reports. */
  private readonly orphans: Event[] = [];

  constructor(
    private readonly services: Services,
    private readonly tasks: Set<string>,
    private readonly archived: Map<Kind, Event[]>,
    private readonly claimsOn: ClaimsOn,
    private readonly signal: AbortSignal,
  ) {
    this.copies = groupBy([...archived.values()].flat(), ({ event_id }) => event_id);
  }

  /** Resolves once a search of both stores has found nothing more to erase. */
  async run(): Promise<void> {
    await this.eraseInTopics();
    await this.eraseOverflow();
    await this.eraseInOutbox();
    for (const kind of ERASED_KINDS) await this.eraseKind(kind);
  }

  private rightOf(kind: Kind, stored: Event): Event {
    return archivedAs(this.copies, stored) ?? erased(kind, stored, this.claimsOn);
  }

  /** The line that a message or an overflow object should have, if it is of these tasks and has another. */
  private rightLine(kind: Kind, line: string): string | undefined {
    const event = parseJson(line) as unknown as Event;
    if (!(this.copies.has(event.event_id) || this.tasks.has(event.task_key as string)) || 'overflow' in event) return undefined;
    const right = lineOf(this.rightOf(kind, event));
    return right === line ? undefined : right;
  }

  private async eraseInTopics(): Promise<void> {
    const { topics, qualify } = this.services.backends;
    for (const kind of ERASED_KINDS) await topics.rewrite?.(qualify(kind), (value) => this.rightLine(kind, value));
  }

  /** An object keeps its key, since a message may still point to it. */
  private async eraseOverflow(): Promise<void> {
    const { objects } = this.services.backends;
    await mapConcurrently(await listAll(objects, 'overflow/'), 8, async ({ key }) => {
      const start = (await objects.get(key, { start: 0, end: HEAD_BYTES })) ?? Buffer.alloc(0);
      const head = await Promise.resolve()
        .then(() => gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }).toString('utf8', 0, HEAD_BYTES))
        .catch(() => '');
      const [id = '', task] = ['event_id', 'task_key'].map(
        (name) => new RegExp(`"${name}":"((?:[^"\\\\]|\\\\.)*)"`).exec(head)?.[1],
      );
      const body =
        (this.copies.has(id) || (task && this.tasks.has(JSON.parse(`"${task}"`) as string))) && (await objects.get(key));
      if (!body) return;
      const line = (await gunzip(body)).toString();
      const event = parseJson(line);
      const kind = ERASED_KINDS.find(({ schema }) => schema.safeParse(event).success);
      const right = kind && this.rightLine(kind, line);
      if (right) await objects.put(key, await gzip(right));
    });
  }

  private async eraseInOutbox(): Promise<void> {
    const { database } = this.services.backends;
    const select = 'SELECT cursor, finding FROM threatweir.finding_outbox WHERE task_key = ANY ($1)';
    for (const { cursor, finding } of await database.query<{ cursor: number; finding: string }>(select, [[...this.tasks]])) {
      const right = erased(findings, parseJson(finding) as unknown as Event, this.claimsOn);
      await database.query('UPDATE threatweir.finding_outbox SET finding = $2 WHERE cursor = $1', [cursor, stringifyJson(right)]);
    }
  }

  /** A dead letter or a bad field names no task. */
  private async problemIds(kind: Kind): Promise<Set<string>> {
    const [column, own] = 'record_id' in kind.columns ? (['record_id', 'event_id'] as const) : (['raw_ref', 'raw_ref'] as const);
    const values = [...new Set(this.orphans.map((orphan) => orphan[own]))];
    const select = `SELECT event_id FROM threatweir.${kind.table} WHERE ${column} = ANY ($1)`;
    const rows = values.length > 0 ? await this.services.backends.database.query<Event>(select, [values]) : [];
    return new Set([...rows, ...(this.archived.get(kind) ?? [])].map(({ event_id }) => event_id));
  }

  private async eraseKind(kind: Kind): Promise<void> {
    const byTask = 'task_key' in kind.columns;
    const values = byTask ? this.tasks : await this.problemIds(kind);
    const days = new Set([...this.tasks].map((task) => dayOf(secondOf(task))));
    const rightOf = (stored: Event): Event => {
      if (byTask && !this.copies.has(stored.event_id)) this.orphans.push(stored);
      return this.rightOf(kind, stored);
    };
    for (let round = 1; values.size > 0; round++) {
      const correction = { kind, column: byTask ? 'task_key' : 'event_id', values, days, rightOf, keepsOld: false };
      const { wrong, held } = await correct(this.services, correction, this.signal);
      const written = round === 1 ? await this.writeMissing(kind, held) : 0;
      if (wrong + written === 0) return;
      if (round === MAX_ROUNDS) throw new Failure('unavailable', `Erased rows of ${kind.name} keep coming back`);
    }
  }

  /** A sink keeps the first copy of an event. So once the erased one is there, a message that is still on its way changes nothing. */
  private async writeMissing(kind: Kind, held: Corrected['held']): Promise<number> {
    const { services } = this;
    let count = 0;
    for (const sink of openSinks(services)) {
      const isDue = (event: Event): boolean =>
        sink.name === 'lake' || keptUntil(event, retentionOf(kind, services.config)) > Date.now() / 1000;
      const missing = (this.archived.get(kind) ?? []).filter(
        (event) => !held[sink.name as SinkName].has(event.event_id) && isDue(event),
      );
      await writeOrReject(sink, kind, [toLines(missing)], services);
      count += missing.length;
    }
    return count;
  }
}
