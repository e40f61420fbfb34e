// Delivers to one destination, in turns. A turn holds the destination's lease, so replicas take turns.
import type { UserTopics } from '../../backends/topics/topics.js';
import { Failure, explain, isFailure } from '../../core/failure.js';
import { pause } from '../../core/retry.js';
import { DAY } from '../../core/time.js';
import type { StoreWriter } from '../../intel/store/writer.js';
import { whyRestoring } from '../../pipeline/deployment/replays.js';
import { sharedSlots } from '../../pipeline/polling/rate-limits.js';
import type { Services } from '../../pipeline/services.js';
import { withLease } from '../../pipeline/job.js';
import { rejectPage, type RawPage } from '../../records/page.js';
import { Ledger, type Batch, type Planned } from './ledger.js';
import { Planner, type Route } from './planner.js';
import { DESTINATIONS_SOURCE, readProgress, type Progress } from './progress.js';
import { openReceiver } from './receivers/index.js';
import type { Message } from './receivers/receiver.js';
import { openTopic } from './receivers/topic.js';
import { register, settingsOf, type Target } from './registry.js';
import { Sender, type Sent } from './send.js';

/** No new batch is begun after this long, so that a retry of a dead letter can have the lease. */
const TURN_MS = 10_000;

/** How long a turn helps the store's writer, so that a single change does not wait for the writer's own poll. */
const HELP_MS = 100;

const BACK_OFF_MS = { first: 500, longest: 30_000 };

/** A process whose config is not the stored one takes over once the other has let work wait for this many seconds. */
const ADOPT_AFTER = 120;

/** How long a retry of a dead letter waits for the lease, and how often it tries. */
const LEASE_WAIT_MS = { limit: 60_000, poll: 50 };

/** The version makes each refusal a dead letter of its own. `sendAgain` needs the rest. */
export type LetterIdentity = [version: number, type: Message['type'], subject: string];

function deadLetter(name: string, { version, type, subject, text }: Planned, reason: string): RawPage {
  const identity = JSON.stringify([version, type, subject] satisfies LetterIdentity);
  return rejectPage(`${name} refuses the ${type} ${subject.slice(0, 200)}: ${reason}`, identity, Buffer.from(text));
}

export class Deliverer {
  /** The last setback, until a request succeeds. */
  lastError?: unknown;

  private readonly route: Route;
  private readonly sender: Sender;
  private readonly settings: string;
  /** The id of its row, once this process has registered it. */
  private id?: number;
  private backOff = { setbacks: 0, untilMs: 0 };

  constructor(
    private readonly services: Services,
    private readonly store: StoreWriter,
    readonly destination: Target,
  ) {
    const { config, backends, metrics, log } = services;
    const { database } = backends;
    const onRequest = (group: string, outcome: string): void => metrics.requests.inc({ group, outcome });
    const context = { intel: config.intel, database, hooks: { log, onRequest, slots: sharedSlots(database) } };
    const receiver =
      destination.type === 'topic'
        ? openTopic(destination.topic, backends.userTopics as UserTopics, config.intel)
        : openReceiver(destination, context);
    this.route = { ...context, destination, receiver };
    this.sender = new Sender(this.route.receiver);
    this.settings = settingsOf(destination, config);
  }

  /** Registers the destination if need be. */
  async progress(): Promise<Progress> {
    const { config, backends, deployment } = this.services;
    const scope = await deployment.scope();
    const progress = this.id ? await readProgress(backends.database, scope, this.destination, { id: this.id }) : undefined;
    const isAbandoned = progress?.settings !== this.settings && progress?.is_due && progress.stuck_for > ADOPT_AFTER;
    if (progress && !isAbandoned) return progress;
    this.id = await register(backends.database, scope, this.destination, config);
    return this.progress();
  }

  /** Takes a turn, unless there is nothing to do, another process is at it, or the receiver is to be left alone. */
  async takeTurn(stop: AbortSignal): Promise<void> {
    if (performance.now() < this.backOff.untilMs) return;
    const { is_due, lag, settings } = await this.progress();
    if (settings !== this.settings) return;
    if (!is_due) return lag === 0 ? this.prepareReceiver(stop) : undefined;
    // A database that is being restored may lack the decision that has allowed an indicator.
    if (await whyRestoring(this.route.database)) return;
    await this.withLedger((ledger) => this.work(ledger, stop)).catch((error: unknown) => {
      if (!isFailure(error, 'lease_lost') && !stop.aborted) throw error;
    });
    // The turn may have found nothing to send, and in a single run it is the last.
    if (!this.lastError) await this.prepareReceiver(stop);
  }

  /** Sends what there is to say of a subject now. Resolves to why the receiver has not accepted that, if it has not. */
  async sendAgain([, type, subject]: LetterIdentity): Promise<string | undefined> {
    const { closing } = this.services.shutdown;
    let obstacle: string | undefined;
    await this.store.catchUp(closing);
    const attempt = async (ledger: Ledger): Promise<void> => {
      const batch = await new Planner(this.route, ledger).again(type, subject);
      await ledger.record(batch);
      const sent = await this.sender.send(batch.planned, closing, closing);
      await this.settle(ledger, batch, sent);
      const failed = sent.answered.find(({ outcome }) => outcome.state !== 'accepted')?.outcome;
      obstacle = failed && ('reason' in failed ? `It is still not accepted: ${failed.reason}` : 'It was not sent');
    };
    for (const began = performance.now(); !(await this.withLedger(attempt)); await pause(LEASE_WAIT_MS.poll, closing))
      if (performance.now() - began > LEASE_WAIT_MS.limit)
        return 'Another process is busy with the destination. Try again later.';
    return obstacle;
  }

  get replaces(): boolean {
    return !!this.route.receiver.replaces;
  }

  /** Whether a finding has yet to be sent again, or to be accepted. */
  async owesFindings(): Promise<boolean> {
    await this.progress();
    const select = `SELECT FROM threatweir.corrected_findings WHERE destination = $1
      UNION ALL SELECT FROM threatweir.deliveries WHERE destination = $1 AND type = 'finding' AND retry_at IS NOT NULL
      UNION ALL SELECT FROM threatweir.deliveries, threatweir.destinations
        WHERE destinations.id = $1 AND deliveries.id = ANY (sending) AND destination + 0 = $1 AND type = 'finding' LIMIT 1`;
    return (await this.route.database.query(select, [this.id])).length > 0;
  }

  async close(): Promise<void> {
    await this.route.receiver.close?.();
  }

  /** A new release may have something to set up at a receiver that lacks no message. */
  private async prepareReceiver(stop: AbortSignal): Promise<void> {
    await this.route.receiver.prepare?.(stop).catch((error: unknown) => {
      if (!stop.aborted) this.noteSetback({ error, isOfOneMessage: false });
    });
  }

  private withLedger(work: (ledger: Ledger) => Promise<void>): Promise<boolean> {
    const { services, destination, settings } = this;
    return withLease(services, `destination ${destination.name}`, services.shutdown.closing, async (_, lease) =>
      work(await Ledger.open(this.route.database, lease, await services.deployment.scope(), settings)),
    );
  }

  private async work(ledger: Ledger, stop: AbortSignal): Promise<void> {
    // A comparison needs the whole store.
    const { is_comparison_due } = ledger.state;
    const { last_seq } = await this.store.catchUp(is_comparison_due ? stop : AbortSignal.timeout(HELP_MS));
    if (stop.aborted) return;
    if (is_comparison_due && ledger.state.compared_id === null) await ledger.beginComparison(last_seq);
    const planner = new Planner(this.route, ledger);
    const endMs = performance.now() + TURN_MS;
    async function prepare(): Promise<Batch | undefined> {
      const batch = await planner.next();
      if (batch) await ledger.record(batch);
      return batch;
    }
    for (let batch = await prepare(); batch && !stop.aborted;) {
      // The next batch is worked out and recorded while the receiver is busy with this one.
      const next = performance.now() < endMs ? prepare() : undefined;
      const ready = next?.catch(() => undefined);
      const sent = await this.sender.send(batch.planned, stop, this.services.shutdown.closing).finally(() => ready);
      await this.recordRefusals(sent);
      await this.settle(ledger, batch, sent);
      batch = sent.setback ? undefined : await next;
    }
  }

  private async recordRefusals({ answered }: Sent): Promise<void> {
    const { name } = this.destination;
    const pages = answered.flatMap(({ planned, outcome }) =>
      outcome.state === 'refused' ? deadLetter(name, planned, outcome.reason) : [],
    );
    if (pages.length === 0) return;
    await this.services.publisher.publish({ source: DESTINATIONS_SOURCE, stream: name, pages });
    this.services.log.warn(
      { destination: name, count: pages.length },
      'A destination has refused messages, which are now dead letters',
    );
  }

  private async settle(ledger: Ledger, { planned }: Batch, { answered, setback }: Sent): Promise<void> {
    if (planned.length === 0) return;
    const { metrics, retryBackend } = this.services;
    for (const { outcome } of answered)
      if (outcome.state !== 'unread') metrics.delivered.inc({ destination: this.destination.name, outcome: outcome.state });
    if (answered.some(({ outcome }) => outcome.state === 'accepted')) [this.backOff.setbacks, this.lastError] = [0, undefined];
    if (setback) this.noteSetback(setback);
    const [reason] = answered.flatMap(({ outcome }) => ('reason' in outcome ? outcome.reason : []));
    const askedMs = setback?.error instanceof Failure ? (setback.error.details.retryAfterMs ?? 0) : 0;
    const error = setback ? explain(setback.error) : reason;
    try {
      await retryBackend('Noting deliveries', () => ledger.settle(answered, error, Math.min(askedMs, DAY * 1000)));
    } catch (failure) {
      if (isFailure(failure, 'lease_lost')) await retryBackend('Noting deliveries', () => ledger.markForResend(planned));
      throw failure;
    }
  }

  /** A message that fails while no other waits has a back-off of its own, so the destination is not held back for it. */
  private noteSetback({ error, isOfOneMessage }: NonNullable<Sent['setback']>): void {
    const { metrics, log } = this.services;
    this.lastError = error;
    metrics.countError('destinations', error);
    log.warn({ destination: this.destination.name, error }, 'A delivery failed, and will be tried again');
    if (isOfOneMessage) return;
    const waitMs = Math.min(BACK_OFF_MS.longest, BACK_OFF_MS.first * 2 ** this.backOff.setbacks++);
    this.backOff.untilMs = performance.now() + waitMs;
  }
}
