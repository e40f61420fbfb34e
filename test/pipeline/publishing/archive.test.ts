import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { newRawKey, parseRawKey, RawArchive } from '../../../src/pipeline/publishing/archive.js';
import { forAll, madeOf } from '../../support/property.js';

const text = fc.oneof(fc.string({ unit: 'binary' }), madeOf(...'\n\r\0"/.!', '\ud83d', '{"bytes":0}\n'));
const json = fc.oneof(text, fc.bigInt(2n ** 53n, 2n ** 70n), fc.integer(), fc.array(text));
const page = fc.record({
  type: text,
  observed_at: text,
  context: fc.dictionary(text, json, { maxKeys: 3 }),
  body: fc.oneof(fc.uint8Array(), text).map((content) => Buffer.from(content)),
});
const pageSet = fc.record({ source: fc.constant('usage'), stream: text, pages: fc.array(page, { maxLength: 3 }), cursor: json });

async function archived(set) {
  const objects = new Map();
  const archive = new RawArchive({ put: async (key, body) => void objects.set(key, body), get: async (key) => objects.get(key) });
  const key = newRawKey(set);
  await archive.store(key, set);
  return { objects, archive, key };
}

test('pages come back from the archive byte for byte, under a key that names their source', () =>
  forAll(pageSet, async (set) => {
    const { archive, key } = await archived(set);
    expect(await archive.read(key)).toEqual(set);
    expect([key.split('/').length, parseRawKey(key).source]).toEqual([4, 'usage']);
  }));

test('an object that is cut short is a problem, and a frame that is cut short never gives part of a page', () =>
  forAll(pageSet, fc.nat(), async (set, cut) => {
    const { objects, archive, key } = await archived(set);
    const short = (bytes) => bytes.subarray(0, cut % bytes.length);
    objects.set('object', short(objects.get(key))).set('frame', gzipSync(short(gunzipSync(objects.get(key)))));
    const [object, frame] = await archive.readAll(['object', 'frame'], (_, work) => work()).toArray();
    expect(object.problem).toBeDefined();
    if (frame.set) expect(frame.set.pages).toEqual(set.pages.slice(0, frame.set.pages.length));
    else expect(frame.problem).toBe('it is cut short');
  }));
