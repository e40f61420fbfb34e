// Writes rows to a sink, and sets aside those that it can never store.
import { describe, Failure, isFailure } from '../../core/failure.js';
import { deadLetters } from '../../records/dead-letter.js';
import { SCHEMA_VERSION, type Kind } from '../../records/kind.js';
import { rejectPage, type RawPage } from '../../records/page.js';
import { rowAsJson, toRow, type Row } from '../../sinks/row.js';
import type { Sink } from '../../sinks/sink.js';
import type { Services } from '../services.js';

/** The source of the gaps and dead letters that arise between the topics and the sinks. */
export const TOPICS_SOURCE = 'topics';

export async function recordProblems({ retryBackend, publisher }: Services, stream: string, pages: RawPage[]): Promise<void> {
  if (pages.length > 0)
    await retryBackend('Recording a problem', () => publisher.publish({ source: TOPICS_SOURCE, stream, pages }));
}

/**
 * A dead letter that is refused must not become another one. It is stored under its own id without its payload, and if even that
 * is refused, the fault is the store's and counts as an outage.
 */
async function writeBareDeadLetter(sink: Sink, row: Row, refusal: Failure): Promise<void> {
  const { source, stream, fingerprint, raw_ref } = JSON.parse(rowAsJson(deadLetters, row)) as Record<string, string>;
  const envelope = {
    event_id: row.id,
    schema_version: SCHEMA_VERSION,
    observed_at: new Date().toISOString(),
    raw_ref: raw_ref ?? '',
  };
  const reason = `Its reason and payload are left out. ${describe(refusal)}`;
  await sink
    .write(deadLetters, [toRow(deadLetters, { ...envelope, source, stream, fingerprint, reason, payload: '' })])
    .catch((cause: unknown) => {
      if (!isFailure(cause, 'unstorable')) throw cause;
      throw new Failure('unavailable', `A dead letter cannot be stored. ${describe(cause)}`, {
        remedy: 'Remove the constraint or trigger that refuses it.',
        cause,
      });
    });
}

/** Writes `rows`. If the sink can never store one of them, the batch is halved until that row is found and made a dead letter. */
export async function writeOrReject(sink: Sink, kind: Kind, rows: Row[], services: Services): Promise<void> {
  const { retryBackend, metrics, backends } = services;
  const [first] = rows;
  if (!first) return;
  const what = `Writing ${kind.name} in the ${sink.name} sink`;
  try {
    await retryBackend(what, () => sink.write(kind, rows));
    metrics.written.inc({ sink: sink.name, kind: kind.name }, rows.length);
  } catch (error) {
    if (!isFailure(error, 'unstorable')) throw error;
    if (rows.length > 1) {
      await writeOrReject(sink, kind, rows.slice(0, rows.length >> 1), services);
      await writeOrReject(sink, kind, rows.slice(rows.length >> 1), services);
    } else if (kind === deadLetters) {
      await retryBackend(what, () => writeBareDeadLetter(sink, first, error));
    } else {
      const page = rejectPage(describe(error), first.id, Buffer.from(rowAsJson(kind, first)));
      await recordProblems(services, backends.qualify(kind), [page]);
    }
  }
}
