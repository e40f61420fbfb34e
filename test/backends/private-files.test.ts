import { chmodSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withScratch } from '../../src/core/scratch.js';
import { open, temporaryDirectory } from '../support/backends.js';

const modeOf = (...path) => (statSync(join(...path)).mode & 0o777).toString(8);

function sharedDirectory(...folders) {
  const data_dir = temporaryDirectory();
  for (const folder of ['.', ...folders]) {
    mkdirSync(join(data_dir, folder), { recursive: true });
    chmodSync(join(data_dir, folder), 0o755);
  }
  return data_dir;
}

test('in a data_dir that others may read, they cannot read a new archive', async () => {
  const data_dir = sharedDirectory();
  const { objects } = await open({ data_dir });
  await objects.put('raw/one', Buffer.from('private'));
  expect([modeOf(data_dir), modeOf(data_dir, 'objects'), modeOf(data_dir, 'objects/raw/one')]).toEqual(['755', '700', '600']);
});

test('an old archive and database are closed to others by any command, and nothing beside them is touched', async () => {
  const data_dir = sharedDirectory('objects', 'postgres', 'theirs');
  await open({ data_dir });
  expect(['.', 'objects', 'postgres', 'theirs'].map((name) => modeOf(data_dir, name))).toEqual(['755', '700', '700', '755']);
});

test('a data_dir that cannot be made is a mistake in the config', async () => {
  const file = join(temporaryDirectory(), 'file');
  writeFileSync(file, '');
  await expect(open({ data_dir: join(file, 'data') })).rejects.toMatchObject({ code: 'usage' });
});

test('only its owner can enter a spool', async () => {
  expect(await withScratch(async (folder) => modeOf(folder))).toBe('700');
});
