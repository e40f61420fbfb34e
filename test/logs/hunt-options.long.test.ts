// `hunt --indicators` needs no config and no store, so these run the command in an empty folder.
import { execFileSync, spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../support/backends.js';

const MD5 = hash('md5', 'a sample');
const ADVISORY = `Advisory 7\n\ntype;indicator;malware\nmd5;${MD5};Emotet\ndomain;bad[.]example;\nurl;hxxp://files[.]example/a;\nip;10.0.0.1;\n`;

function folderWith(files) {
  const cwd = temporaryDirectory();
  for (const [name, content] of Object.entries({ 'advisory.csv': ADVISORY, ...files })) writeFileSync(join(cwd, name), content);
  function hunt(args, input) {
    const command = [resolve('dist/cli/main.js'), 'hunt', '--indicators', 'advisory.csv', '--format', 'json', ...args];
    const { status, stdout, stderr } = spawnSync(process.execPath, command, { cwd, input, encoding: 'utf8' });
    return { status, stderr, rows: stdout ? JSON.parse(stdout) : undefined };
  }
  return { cwd, hunt };
}

const EVENTS = [
  { ts: '2026-12-01T23:00:00-02:00', host: { name: 'desk-1' }, User: 'ann', md5: MD5, again: MD5 },
  { ts: '2026-12-01T10:00:00Z', host: { name: 'desk-2' }, User: '=1+1', md5: MD5 },
  { ts: '2026-12-04T10:00:00Z', host: { name: 'desk-2' }, query: 'www.bad.example' },
  { query: 'bad.example' },
];

test('rows show further fields, tell the events of one line apart, and can be limited in time or summed up', () => {
  const { hunt } = folderWith({ 'events.json': JSON.stringify(EVENTS) });
  const all = hunt(['events.json', '--show', 'host.name,user,host,machine']);
  expect(all.rows.map((row) => [row.line, row.event, row.match, row.families, row['host.name'], row.user, row.host])).toEqual([
    [1, 1, 'exact', 'Emotet', 'desk-1', 'ann', 'name=desk-1'],
    [1, 1, 'exact', 'Emotet', 'desk-1', 'ann', 'name=desk-1'],
    [1, 2, 'exact', 'Emotet', 'desk-2', '=1+1', 'name=desk-2'],
    [1, 3, 'within', '', 'desk-2', null, 'name=desk-2'],
    [1, 4, 'equal', '', null, null, null],
  ]);
  expect([all.status, all.stderr.match(/(?<=^Warning: ).*/gm)]).toEqual([
    0,
    [expect.stringMatching(/^"10.0.0.1" on line 7 is not searched for/), expect.stringContaining('had the field machine')],
  ]);

  const within = hunt(['events.json', '--since', '2026-12-02', '--until', '2026-12-02']);
  expect(within.rows.map(({ event }) => event)).toEqual([1, 1, 4]);
  expect(within.stderr).toContain('1 event that matches is listed because the time is missing');

  expect(hunt(['events.json', '--summary', '--show', 'host.name']).rows).toMatchObject(
    [
      {
        indicator: MD5,
        count: 2,
        first_time: '2026-12-01T10:00:00.000Z',
        last_time: '2026-12-02T01:00:00.000Z',
        'host.name': 'desk-1, desk-2',
      },
      { indicator: 'bad.example', count: 2, files: 1, first_time: '2026-12-04T10:00:00.000Z' },
    ].sort((a, b) => (a.indicator < b.indicator ? -1 : 1)),
  );
});

test('--url-from names the fields of a URL, and a name that no event has is a failure', () => {
  const { hunt } = folderWith({ 'odd.csv': 'Wohin,n,Was\nfiles.example,1,a\n' });
  expect(hunt(['odd.csv'])).toMatchObject({ status: 0, rows: [] });
  expect(hunt(['odd.csv', '--url-from', 'wohin,was'])).toMatchObject({ status: 0, rows: [{ field: 'Was' }] });
  expect(hunt(['odd.csv', '--url-from', 'wohin,wsa'])).toMatchObject({ status: 1, stderr: expect.stringContaining('field wsa') });
});

test('a row names the member of an archive, and what comes before the damage in a file is searched', () => {
  const line = `{"md5":"${MD5}"}`;
  const { cwd, hunt } = folderWith({
    'a.gz': gzipSync(line),
    'b.evtx': 'ElfFile\0\0',
    'cut.gz': Buffer.concat([gzipSync(line), Buffer.from('more')]),
  });
  const archive = execFileSync('tar', ['--xz', '-cf', '-', 'b.evtx', 'a.gz'], { cwd });
  const { status, rows, stderr } = hunt(['-', 'cut.gz'], archive);
  expect([status, rows.map(({ file }) => file)]).toEqual([1, ['-!a.gz', 'cut.gz']]);
  expect(stderr).toMatch(
    /-!b.evtx could not be read: .*EVTX.*wevtutil.*\ncut.gz could not be read.*\nFiles: 3 found, 2 could not/i,
  );
});

test('the summary says which events were only scanned, and --strict parses them all', () => {
  const { hunt } = folderWith({
    'advisory.csv': MD5,
    'large.ndjson': `${`{"note":"${'x '.repeat(500)}"}\n`.repeat(1500)}{cut\n{"a":"${MD5}"}\n`,
  });
  expect(hunt(['large.ndjson'])).toMatchObject({
    status: 0,
    rows: [{ line: 1502 }],
    stderr: expect.stringMatching(
      /1502 events: 1 matched, 0 did not parse\..* 1501 events were only scanned.*, and not parsed\.\n$/,
    ),
  });
  expect(hunt(['large.ndjson', '--strict'])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/1 did not parse\.[^.]*\.\n$/),
  });
});
