import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { sum } from '../core/collections.js';
import { Failure } from '../core/failure.js';

/** Counts what this process has done. The runner and the sink consumers do the counting, so that no source or sink can forget it. */
export class Metrics {
  readonly registry = new Registry();

  readonly published = this.counter('records_published_total', 'Events that the topics have acknowledged', ['source', 'kind']);
  readonly written = this.counter('records_written_total', 'Events that a sink has made durable, repeats included', [
    'sink',
    'kind',
  ]);
  readonly delivered = this.counter('deliveries_total', 'Messages sent to a destination: accepted, refused, or up for a retry', [
    'destination',
    'outcome',
  ]);
  readonly badFields = this.counter('bad_fields_total', 'Values that were left out of their records', ['source']);
  readonly late = this.counter('late_records_total', "Records that appeared behind their stream's cursor", ['source']);
  readonly requests = this.counter('requests_total', 'Requests to the service, by HTTP status or "error"', ['group', 'outcome']);
  readonly quotaSpent = this.counter('quota_spent_total', "The cloud's quota that this process has used", ['group']);
  private readonly errors = this.counter('errors_total', 'Failed polls, and failed tries to use a backend', [
    'component',
    'code',
  ]);
  readonly requestSeconds = new Histogram({
    name: 'threatweir_request_seconds',
    help: 'How long requests to the service take',
    labelNames: ['group'],
    buckets: [0.05, 0.25, 1, 5, 30],
    registers: [this.registry],
  });

  countError(component: string, error: unknown): void {
    this.errors.inc({ component, code: error instanceof Failure ? error.code : 'unexpected' });
  }

  /** How many events this process has published: in all, or of one source or kind. */
  async countPublished({ source, kind }: { source?: string; kind?: string } = {}): Promise<number> {
    const { values } = await this.published.get();
    const wanted = values.filter(
      ({ labels }) => (source ?? labels.source) === labels.source && (kind ?? labels.kind) === labels.kind,
    );
    return sum(wanted.map(({ value }) => value));
  }

  gauge<Label extends string>(name: string, help: string, labelNames: Label[]): Gauge<Label> {
    return new Gauge({ name: `threatweir_${name}`, help, labelNames, registers: [this.registry] });
  }

  counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `threatweir_${name}`, help, labelNames, registers: [this.registry] });
  }
}
