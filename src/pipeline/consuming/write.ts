// Writes events to a sink, and sets aside those that it can never store.
import { describe, Failure, isFailure } from '../../core/failure.js';
import { deadLetters } from '../../records/dead-letter.js';
import { SCHEMA_VERSION, type Event, type Kind } from '../../records/kind.js';
import { countLines, joinLines, splitLines } from '../../records/lines.js';
import { rejectPage, type RawPage } from '../../records/page.js';
import { writeEvents, type Sink } from '../../sinks/sink.js';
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
async function writeBareDeadLetter(sink: Sink, letter: Event, refusal: Failure): Promise<void> {
  const { event_id, source, stream, fingerprint, raw_ref } = letter;
  const envelope = { event_id, schema_version: SCHEMA_VERSION, observed_at: new Date().toISOString(), raw_ref };
  const reason = `Its reason and payload are left out. ${describe(refusal)}`;
  await writeEvents(sink, deadLetters, [{ ...envelope, source, stream, fingerprint, reason, payload: '' }]).catch(
    (cause: unknown) => {
      if (!isFailure(cause, 'unstorable')) throw cause;
      throw new Failure('unavailable', `A dead letter cannot be stored. ${describe(cause)}`, {
        remedy: 'Remove the constraint or trigger that refuses it.',
        cause,
      });
    },
  );
}

/** Writes `lines`. If the sink can never store one of them, the batch is halved until that line is found and made a dead letter. */
export async function writeOrReject(sink: Sink, kind: Kind, lines: Buffer[], services: Services): Promise<void> {
  const { retryBackend, metrics, backends } = services;
  const count = countLines(lines);
  if (count === 0) return;
  const what = `Writing ${kind.name} in the ${sink.name} sink`;
  try {
    await retryBackend(what, () => sink.write(kind, lines));
    metrics.written.inc({ sink: sink.name, kind: kind.name }, count);
  } catch (error) {
    if (!isFailure(error, 'unstorable')) throw error;
    const values = lines.flatMap(splitLines);
    if (count > 1) {
      await writeOrReject(sink, kind, [joinLines(values.slice(0, count >> 1))], services);
      return writeOrReject(sink, kind, [joinLines(values.slice(count >> 1))], services);
    }
    const value = Buffer.concat(values);
    const event = JSON.parse(value.toString()) as Event;
    if (kind === deadLetters) await retryBackend(what, () => writeBareDeadLetter(sink, event, error));
    else await recordProblems(services, backends.qualify(kind), [rejectPage(describe(error), event.event_id, value)]);
  }
}
