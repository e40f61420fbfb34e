import { expect, test } from 'vitest';
import { lookUp } from '../../src/intel/lookup.js';
import { databaseWith, lookingUp, file, iso, pages } from '../support/intel.js';

test('a family or a CVE is answered with its counts, its times, and its latest files and URLs', async () => {
  const url = 'http://evil.example/x.bin';
  const database = await databaseWith(
    ...Array.from({ length: 12 }, (_, index) => pages.listed('Emotet', file(index), index + 2)),
    pages.listed('Agent.Tesla', { ...file(0), tags: { cve: ['CVE-2099-0002'] } }, 2),
    pages.url(url, 'malicious'),
    pages.served(url, { ...file(20), classification: 'MALICIOUS', malware_family: 'Emotet' }, 1),
  );
  const queries = ['emotet ', 'Agent.Tesla', 'cve-2099-0002', 'CVE-2099-0003', 'Emotat', 'other.example'];
  const [emotet, ...others] = await lookUp(database, queries, lookingUp);
  expect(emotet).toMatchObject({
    ...{ type: 'family', found: true, verdict: null, families: ['Emotet'], sources: ['family_feed', 'url_files'] },
    ...{ counts: { files: 13, urls: 1 }, first_seen: iso(13), last_seen: iso(1), urls: [{ url, verdict: 'malicious' }] },
  });
  expect(emotet.files.map(({ sha1 }) => sha1)).toEqual([20, 0, 1, 2, 3, 4, 5, 6, 7, 8].map((number) => file(number).sha1));
  expect(others).toMatchObject([
    { type: 'family', counts: { files: 1 } },
    { type: 'cve', cves: ['CVE-2099-0002'], counts: { files: 1 } },
    { type: 'cve', found: false, counts: { files: 0 } },
    { type: null, error: expect.stringContaining('family') },
    { type: 'host', found: false },
  ]);
});
