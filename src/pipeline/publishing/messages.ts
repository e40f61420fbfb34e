// Turns events into topic messages, and back. An event that is too large goes to the object store, and its message points there.
import { problemsOf } from '../../api/document.js';
import type { Objects } from '../../backends/objects/objects.js';
import { MAX_MESSAGE_BYTES, type Message } from '../../backends/topics/topics.js';
import type { Catalog } from '../../config/catalog.js';
import { gunzip, gzip } from '../../core/gzip.js';
import { cleanJsonText, isJsonObject, parseJson, stringifyJson, type Json } from '../../core/json.js';
import { inThread, LARGE_BODY_BYTES } from '../../core/thread.js';
import { digest, type Event, type Kind } from '../../records/kind.js';
import { sizeOf, type PageSet } from '../../records/page.js';
import { TRANSFORMS } from '../../transforms/index.js';
import messagesOf, { type Transformed } from './messages-thread.js';

const OVERFLOW_KEY = /^overflow\/[0-9a-f]{32}\.json\.gz$/;

/** Whether `value` fits in a message beside its key. A UTF-16 code unit takes at most three bytes, so short text is not measured. */
const fits = (value: string): boolean =>
  value.length < MAX_MESSAGE_BYTES / 4 || Buffer.byteLength(value) < MAX_MESSAGE_BYTES - 10_000;

const messagesInThread = inThread<Parameters<typeof messagesOf>[0], Transformed>('pipeline/publishing/messages-thread');

/** The messages of the pages that are archived under `key`. Pass each list through `offloadOversized` to publish it. */
export async function toMessages(set: PageSet, key: string, { transforms }: Catalog): Promise<Transformed> {
  // Functions cannot be sent to a thread, so the thread has only the built-in transforms.
  const useThread = sizeOf(set) > LARGE_BODY_BYTES && transforms === TRANSFORMS;
  return useThread ? messagesInThread({ set, key }) : messagesOf({ set, key }, transforms);
}

/** Writes each message that is too large to the object store, and replaces it by a pointer. */
export async function offloadOversized(messages: Message[], objects: Objects): Promise<Message[]> {
  const small = [...messages];
  for (const [index, { key, value }] of messages.entries()) {
    if (fits(value)) continue;
    const { event_id, schema_version, observed_at, raw_ref } = JSON.parse(value) as Event;
    const overflow = `overflow/${digest(value)}.json.gz`;
    await objects.put(overflow, await gzip(value));
    small[index] = { key, value: stringifyJson({ event_id, schema_version, observed_at, raw_ref, overflow }) };
  }
  return small;
}

/** A message's event, or the reason why it holds none. */
export type Reading = { event: Event } | { problem: string };

/** Checks a message against its kind. For a pointer it returns the `overflow` key, which `readOverflow` takes. */
export function readMessage(kind: Kind, value: Buffer | null): Reading | { overflow: string } {
  if (value === null) return { problem: 'The message has no value' };
  let json: Json;
  try {
    json = parseJson(cleanJsonText(value.toString()));
  } catch {
    return { problem: 'The message is not JSON' };
  }
  if (isJsonObject(json) && typeof json.overflow === 'string' && OVERFLOW_KEY.test(json.overflow))
    return { overflow: json.overflow };
  const { data, error } = kind.schema.safeParse(json);
  return error ? { problem: `The message does not fit ${kind.name}: ${problemsOf(error)}` } : { event: data };
}

export async function readOverflow(kind: Kind, key: string, objects: Objects): Promise<Reading> {
  const object = await objects.get(key);
  const reading = object && readMessage(kind, await gunzip(object).catch(() => Buffer.alloc(0)));
  return reading && !('overflow' in reading) ? reading : { problem: `The message points to ${key}, which is not there` };
}

/** The events of the pages that are archived under `key`, just as the sinks would get them from the topics. */
export async function storedEventsOf(
  set: PageSet,
  key: string,
  catalog: Catalog,
): Promise<{ kind: Kind; event: Event; bytes: number }[]> {
  const { byKind } = await toMessages(set, key, catalog);
  return catalog.kinds.flatMap((kind) =>
    (byKind.get(kind.name) ?? []).map(({ value }) => ({
      kind,
      event: parseJson(value) as unknown as Event,
      bytes: value.length,
    })),
  );
}
