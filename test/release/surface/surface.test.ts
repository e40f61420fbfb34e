import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RELEASES } from '../releases.js';
import { commandEntries } from './commands.js';
import { deploymentEntries } from './deployment.js';
import { exportEntries } from './exports.js';
import { recordEntries } from './records.js';
import { settingEntries } from './settings.js';

// An entry states one fact, so that whatever is added to the product adds entries and changes none.
async function listSurface() {
  const parts = [deploymentEntries, commandEntries, recordEntries, exportEntries, settingEntries];
  const entries = await Promise.all(parts.map(async (list) => list()));
  return [...new Set(entries.flat())].sort();
}

let listing;
const currentSurface = () => (listing ??= listSurface());

const withoutNote = (entry) => entry.replace(/ # .*/, '');

// Nothing regenerates a released list, so `--update` cannot make this test pass.
test.each(RELEASES)('everything that release $version offered is still offered', async ({ version }) => {
  const list = readFileSync(new URL(`released/${version}.txt`, import.meta.url), 'utf8');
  const released = list.trimEnd().split('\n');
  const current = new Set((await currentSurface()).map(withoutNote));
  const gone = released.filter((entry) => !current.has(withoutNote(entry)));
  expect(gone, 'Users rely on these entries. Restore them, as aliases if need be').toEqual([]);
});

test('the list of the current surface is up to date', async () => {
  const list = `${(await currentSurface()).join('\n')}\n`;
  await expect(list, 'Run `npm run surface` to write the list').toMatchFileSnapshot('current.txt');
});
