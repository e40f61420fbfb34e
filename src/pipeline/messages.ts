// An event as a topic message. One that is too large for a message goes to the object store, and the message points to it.
import { problemsOf } from '../api/document.js';
import type { Objects } from '../backends/objects/objects.js';
import { MAX_MESSAGE_BYTES, type Message } from '../backends/topics/topics.js';
import { gunzip, gzip } from '../core/gzip.js';
import { cleanJsonText, isJsonObject, parseJson, stringifyJson, type Json } from '../core/json.js';
import { digest, type Event, type Kind } from '../records/kind.js';

const OVERFLOW_KEY = /^overflow\/[0-9a-f]{32}\.json\.gz$/;

/** Leaves room for the key. A UTF-16 code unit takes at most three bytes. */
const fits = (value: string): boolean =>
  value.length < MAX_MESSAGE_BYTES / 4 || Buffer.byteLength(value) < MAX_MESSAGE_BYTES - 10_000;

export async function toMessages(kind: Kind, events: Event[], objects: Objects): Promise<Message[]> {
  const messages: Message[] = [];
  for (const event of events) {
    let value = cleanJsonText(stringifyJson(event));
    if (!fits(value)) {
      const { event_id, schema_version, observed_at, raw_ref } = event;
      const overflow = `overflow/${digest(value)}.json.gz`;
      await objects.put(overflow, await gzip(value));
      value = stringifyJson({ event_id, schema_version, observed_at, raw_ref, overflow });
    }
    messages.push({ key: kind.key(event), value });
  }
  return messages;
}

export type Reading = { event: Event } | { problem: string } | { overflow: string };

export function readMessage(kind: Kind, value: Buffer | null): Reading {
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

export async function readOverflow(kind: Kind, key: string, objects: Objects): Promise<Exclude<Reading, { overflow: string }>> {
  const object = await objects.get(key);
  const reading = object && readMessage(kind, await gunzip(object).catch(() => Buffer.alloc(0)));
  return reading && !('overflow' in reading) ? reading : { problem: `The message points to ${key}, which is not there` };
}
