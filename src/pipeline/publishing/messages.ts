// Turns events into topic messages, and back. An event that is too large goes to the object store, and its message points there.
import { crc32 } from 'node:zlib';
import { problemsOf } from '../../api/document.js';
import type { Objects } from '../../backends/objects/objects.js';
import { MAX_MESSAGE_BYTES, type Delivery, type Message } from '../../backends/topics/topics.js';
import type { Catalog } from '../../config/catalog.js';
import { gunzip, gzip } from '../../core/gzip.js';
import { cleanJsonText, isJsonObject, parseJson, stringifyJson, type Json } from '../../core/json.js';
import { asBuffer, inThread, LARGE_BODY_BYTES } from '../../core/thread.js';
import { digest, type Event, type Kind } from '../../records/kind.js';
import { splitLines } from '../../records/lines.js';
import { sizeOf, type PageSet } from '../../records/page.js';
import type { KindEvent } from '../../transforms/events.js';
import { threadsHave } from '../../transforms/index.js';
import transform, { type KindLines, type Transformed } from './messages-thread.js';

const OVERFLOW_KEY = /^overflow\/[0-9a-f]{32}\.json\.gz$/;

/** The largest value that fits in a message beside its key and header. */
const MAX_VALUE_BYTES = MAX_MESSAGE_BYTES - 10_000;

/** Marks a message that was checked against its kind when it was made. It holds a CRC of the kind's name and the value. */
const CHECK_HEADER = 'checked';

const transformInThread = inThread<Parameters<typeof transform>[0], Transformed>('pipeline/publishing/messages-thread');

/** The events of pages that are archived under `key`, from the index `first` on. */
export async function transformPages(set: PageSet, key: string, { transforms }: Catalog, first = 0): Promise<Transformed> {
  const unparsed = set.pages.filter(({ parsed }) => parsed === undefined);
  const useThread = sizeOf({ pages: unparsed }) > LARGE_BODY_BYTES && threadsHave(transforms);
  const { parts, bugs } = useThread ? await transformInThread({ set, key, first }) : transform({ set, key, first }, transforms);
  // A poll's generator holds its last step while it waits, and a parse that lives so long is costly to collect.
  for (const page of set.pages) page.parsed = undefined;
  return { parts: parts.map((part) => ({ ...part, lines: asBuffer(part.lines) })), bugs };
}

/** Writes each event that is too large to the object store, and gives it a message that points there. */
export async function toMessages(parts: KindLines[], objects: Objects): Promise<Message[]> {
  const messages: Message[] = [];
  for (const { kind, keys, lines } of parts) {
    const [kindCrc, first] = [crc32(kind), messages.length];
    for (const value of splitLines(lines)) {
      const key = keys[messages.length - first] ?? '';
      if (value.length < MAX_VALUE_BYTES)
        messages.push({ key, value, headers: { [CHECK_HEADER]: String(crc32(value, kindCrc)) } });
      else messages.push({ key, value: await offload(value, objects) });
    }
  }
  return messages;
}

async function offload(value: Buffer, objects: Objects): Promise<string> {
  const { event_id, schema_version, observed_at, raw_ref } = JSON.parse(value.toString()) as Event;
  const overflow = `overflow/${digest(value)}.json.gz`;
  await objects.put(overflow, await gzip(value));
  return stringifyJson({ event_id, schema_version, observed_at, raw_ref, overflow });
}

/** Makes a test of whether a message is just as `toMessages` made it for `kind`. Any other must go through `readMessage`. */
export function checkedFor({ name }: Kind): (delivery: Delivery) => boolean {
  const kindCrc = crc32(name);
  return (delivery) => delivery.value !== null && Number(delivery.header(CHECK_HEADER) || NaN) === crc32(delivery.value, kindCrc);
}

/** A message's event, or the reason why it holds none. */
export type Reading = { event: Event } | { problem: string };

function parseMessage(kind: Kind, value: Buffer | null): Reading | { overflow: string } {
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

/** Checks a message against its kind. If the message points to a large event, that is fetched and checked in its place. */
export async function readMessage(kind: Kind, value: Buffer | null, objects: Objects): Promise<Reading> {
  const first = parseMessage(kind, value);
  if (!('overflow' in first)) return first;
  const object = await objects.get(first.overflow);
  const reading = object && parseMessage(kind, await gunzip(object).catch(() => Buffer.alloc(0)));
  return reading && !('overflow' in reading)
    ? reading
    : { problem: `The message points to ${first.overflow}, which is not there` };
}

/** Each line of one kind, without its line break. */
export const linesOfKind = ({ parts }: Transformed, { name }: Kind): Buffer[] =>
  parts.flatMap((part) => (part.kind === name ? splitLines(part.lines) : []));

/** The events of the pages that are archived under `key`, from the index `first` on, just as the sinks would get them. */
export async function storedEventsOf(set: PageSet, key: string, catalog: Catalog, first = 0): Promise<KindEvent[]> {
  const transformed = await transformPages(set, key, catalog, first);
  return catalog.kinds.flatMap((kind) =>
    linesOfKind(transformed, kind).map((line) => ({ kind, event: parseJson(line.toString()) as unknown as Event })),
  );
}
