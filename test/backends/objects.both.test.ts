import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { mapConcurrently } from '../../src/core/collections.js';
import { freshBackends, keysIn, open, temporaryDirectory } from '../support/backends.js';

const openObjects = async () => (await open(await freshBackends({ blank: true }))).objects;

test('what is put can be read, replaced and deleted', async () => {
  const objects = await openObjects();
  const body = randomBytes(3_000_000);
  expect(await objects.get('a/b')).toBeUndefined();
  await objects.put('a/b', body);
  expect((await objects.get('a/b')).equals(body)).toBe(true);
  await objects.put('a/b', new Uint8Array());
  expect(await objects.get('a/b')).toHaveLength(0);
  await objects.delete('a/b');
  await objects.delete('a/b');
  expect(await objects.get('a/b')).toBeUndefined();
});

test('of writers that race to create a key, one wins, and its body stays', async () => {
  const objects = await openObjects();
  const won = await Promise.all([0, 1, 2, 3, 4, 5].map((writer) => objects.create('dt=1/file', Buffer.from(String(writer)))));
  expect(won.filter(Boolean)).toHaveLength(1);
  expect(String(await objects.get('dt=1/file'))).toBe(String(won.indexOf(true)));
});

test('a folder lists its own objects, at any depth, in the order of their keys', async () => {
  const objects = await openObjects();
  const keys = ['raw/a-b', 'raw/a/b', 'raw/a/c/d', 'raw/a0', 'raw/dt=2026-01-01/x!y'];
  for (const key of [...keys.toReversed(), 'raw2/other']) await objects.put(key, Buffer.from('abc'));
  expect(await keysIn(objects, 'raw/')).toEqual(keys);
  expect(await keysIn(objects, 'absent/')).toEqual([]);
  expect((await objects.list('raw2/')[Symbol.asyncIterator]().next()).value).toEqual({ key: 'raw2/other', bytes: 3 });
});

test('a listing goes on past 1,000 objects', async () => {
  const objects = await openObjects();
  const keys = Array.from({ length: 1003 }, (_, index) => `many/${1000 + index}`);
  await mapConcurrently(keys, 16, (key) => objects.put(key, Buffer.from('x')));
  expect(await keysIn(objects, 'many/')).toEqual(keys);
});

test('a listing may start after a key, which need not exist', async () => {
  const objects = await openObjects();
  for (const key of ['raw/a/1', 'raw/b/1', 'raw/b/2', 'raw/c/1']) await objects.put(key, Buffer.from(key));
  const after = (key) => keysIn(objects, 'raw/', key);
  expect([await after('raw/b/1'), await after('raw/b0')]).toEqual([['raw/b/2', 'raw/c/1'], ['raw/c/1']]);
});

test('a range gives as much of that part of an object as there is', async () => {
  const objects = await openObjects();
  await objects.put('a/b', Buffer.from('0123456789'));
  const parts = await Promise.all(
    [
      [2, 5],
      [8, 20],
      [10, 12],
    ].map(([start, end]) => objects.get('a/b', { start, end })),
  );
  expect(parts.map(String)).toEqual(['234', '89', '']);
  expect(await objects.get('a/absent', { start: 0, end: 1 })).toBeUndefined();
});

test('an object goes to and from a local file', async () => {
  const objects = await openObjects();
  const [from, to, body] = [join(temporaryDirectory(), 'from'), join(temporaryDirectory(), 'to'), randomBytes(3_000_000)];
  writeFileSync(from, body);
  await objects.putFile('a/b', from);
  expect([await objects.getFile('a/absent', to), await objects.getFile('a/b', to)]).toEqual([false, true]);
  expect(readFileSync(to).equals(body)).toBe(true);
});
