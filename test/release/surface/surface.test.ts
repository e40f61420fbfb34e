import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RELEASES } from '../releases.js';
import { commandEntries } from './commands.js';
import { deploymentEntries } from './deployment.js';
import { exportEntries } from './exports.js';
import { documentedEntries, isListedAsRemoved } from './promised.js';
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

const LAST = RELEASES.at(-1);

// The release's list is read from its commit, so `--update` cannot make this test pass.
test(`what the docs of release ${LAST.version} show is still offered, unless the changelog lists it as removed`, async () => {
  const changelog = readFileSync('CHANGELOG.md', 'utf8');
  const current = new Set((await currentSurface()).map(withoutNote));
  const gone = (await documentedEntries(LAST)).filter(
    (entry) => !current.has(withoutNote(entry)) && !isListedAsRemoved(entry, changelog, LAST.version),
  );
  expect(gone, 'Users rely on these entries. Restore them, or give the upgrade step in CHANGELOG.md').toEqual([]);
});

test('the promise covers what the docs show, and not what they leave out or say may change', async () => {
  const promised = (await documentedEntries(LAST)).join('\n');
  for (const start of [
    'sql detections.sha1',
    'sql account_users.',
    'sql flagged_later.',
    'sql worker_task_snapshots.',
    'route GET /v1/lookup',
    'export Cloud value',
  ])
    expect(promised).toContain(start);
  expect(promised).not.toMatch(
    /^sql (streams|deliveries|destination\w*|feed_\w+|lake_\w+|\w+_sightings)\.|v1\/console|Surroundings/m,
  );

  const changelog = '## 2\n- Removed `urls.host`: use `urls.url`.\n## 1\n- Removed `gaps`: it has no successor.';
  const entries = ['sql urls.host text', 'sql urls.hostname text', 'sql urls.url text', 'sql gaps.reason text'];
  expect(entries.filter((entry) => isListedAsRemoved(entry, changelog, '1'))).toEqual(['sql urls.host text']);
});

test('the list of the current surface is up to date', async () => {
  const list = `${(await currentSurface()).join('\n')}\n`;
  await expect(list, 'Run `npm run surface` to write the list').toMatchFileSnapshot('current.txt');
});
