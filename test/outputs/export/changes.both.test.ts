import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { file, pages, store } from '../../support/intel.js';
import { ask } from '../../support/http.js';

const URL = 'http://turns.example/';

async function deployed() {
  const deployment = await deploy({});
  await deployment.runOnce();
  const learn = (...all) => deployment.withBackends(({ database }) => store(database, ...all));
  async function changes(after, format = 'csv', ...flags) {
    const { status, stdout, stderr } = await deployment.command(['export', '--format', format, '--after', after, ...flags]);
    const rows = format === 'csv' && parse(stdout, { columns: true }).map(({ value, verdict }) => `${value} ${verdict}`);
    return { status, stdout, stderr, rows, cursor: /--after (\d+)/.exec(stderr)?.[1] };
  }
  await learn(pages.listed('Emotet', file(1)), pages.url(URL, 'malicious', 2), pages.analysed('worker-1', 9, 3));
  return { ...deployment, learn, changes, first: await changes('0') };
}

test('a cursor gives what we learned of late, and the withdrawals in each format that can say them', async () => {
  const { learn, changes, first, run } = await deployed();
  expect(first.rows).toEqual([`${file(1).sha1} malicious`, `${URL} malicious`]);
  expect(await changes(first.cursor)).toMatchObject({ status: 0, rows: [], cursor: first.cursor });

  await learn(pages.listed('Emotet', file(2), 30), pages.allowed(file(1).md5), pages.url(URL, 'known', 0.5));
  const second = await changes(first.cursor);
  expect(second.rows.sort()).toEqual([`${file(1).sha1} known`, `${file(2).sha1} malicious`, `${URL} known`].sort());
  expect((await changes('0')).rows).toEqual([`${file(2).sha1} malicious`]);
  expect((await changes(first.cursor, 'zeek', '--type', 'url')).stdout).toMatch(/meta\.remove\nturns\.example\/\t.*\tT\n$/);
  const stix = JSON.parse((await changes(first.cursor, 'stix')).stdout).objects.filter(({ pattern }) => pattern);
  expect(stix.filter(({ valid_until }) => Date.parse(valid_until) > Date.now())).toMatchObject([{ name: file(2).sha1 }]);
  expect(stix).toHaveLength(3);

  await learn(pages.listed('Emotet', file(3)));
  const { url } = await run('--roles', 'server');
  const answer = await ask(`${url}/v1/export/csv?after=${second.cursor}`);
  expect([await answer.text(), answer.headers.get('x-more')]).toEqual([
    expect.stringMatching(`^type.*\nfile,${file(3).sha1}.*\n$`),
    'false',
  ]);
  expect((await ask(`${url}/v1/export/suricata?after=${second.cursor}`)).status).toBe(400);
  expect((await changes(answer.headers.get('x-next-cursor'))).rows).toEqual([]);
});

test('a cursor that cannot be served in full is refused, with the way out', async () => {
  const { changes, first } = await deployed();
  const refusal = (words) => ({ status: 2, stdout: '', stderr: expect.stringContaining(words) });
  expect(await changes('yesterday')).toMatchObject(refusal('not a cursor'));
  expect(await changes(`${first.cursor}0`)).toMatchObject(refusal('not from this database'));
  expect(await changes('0', 'csv', '--include-private')).toMatchObject(refusal('intel.publish_private'));
  expect(await changes('0', 'csv', '--include-inactive')).toMatchObject(refusal('only of active'));
  for (const format of ['ecs', 'ocsf', 'splunk', 'suricata'])
    expect(await changes(first.cursor, format)).toMatchObject(refusal('cannot say that an indicator is withdrawn'));
});

test('an indicator that leaves a filter is withdrawn, and one that was never in it is not', async () => {
  const { learn, changes, first } = await deployed();
  await learn(pages.url(URL, 'suspicious', 1), pages.url('http://new.example/', 'suspicious'), pages.listed('Other', file(2)));
  const { stdout } = await changes(first.cursor, 'csv', '--verdict', 'malicious', '--type', 'url');
  const rows = parse(stdout, { columns: true });
  expect(rows.map(({ value, active_until }) => [value, Date.parse(active_until) <= Date.now()])).toEqual([[URL, true]]);
  await learn(pages.listed('Third', file(2)));
  expect((await changes(first.cursor, 'csv', '--family', 'Emotet')).rows).toEqual([]);
});

test('Zeek is not told to remove an entry that another URL still needs', async () => {
  const { learn, changes } = await deployed();
  const twins = ['http://host.example/a', 'https://host.example/a', 'http://user@host.example/%41#top'];
  await learn(...twins.map((url) => pages.url(url, 'malicious')));
  let { cursor } = await changes('0');
  const removals = [];
  for (const url of twins) {
    await learn(pages.allowed(url));
    const next = await changes(cursor, 'zeek');
    removals.push(next.stdout.match(/^\S+(?=\t.*\tT$)/gm));
    cursor = next.cursor;
  }
  expect(removals).toEqual([null, null, ['host.example/A']]);
});

test("an export goes by the pipeline's settings, and never by its own", async () => {
  const { config, changes, runOnce } = await deployed();
  config.intel = { publish_private: true };
  expect((await changes('0')).rows).toHaveLength(2);
  await runOnce();
  expect(await changes('0')).toMatchObject({ status: 2, stderr: expect.stringContaining('private indicators') });
  expect((await changes('0', 'csv', '--include-private')).rows).toHaveLength(3);
});

test('an actor filters as a family does, by its whole name, and is never taken for the family of that name', async () => {
  const { learn, changes, command, run } = await deployed();
  const [TEAM, list] = ['Équipe Ibis, Inc.', (value, more) => pages.listing('isac', `${value}.example`, more)];
  await learn(
    ...[list('a', { actors: [TEAM], families: ['Qakbot'] }), list('b', { actors: ['Ferret'] })],
    ...[list('c', { families: ['Ferret'] }), list('d', { actors: ['Ferrets'] })],
    pages.listing('own', 'c.example', { actors: ['Ferret', 'Mole'], is_private: true }),
  );
  const names = (csv) => parse(csv, { columns: true }).map(({ value }) => value[0]);
  const exported = async (...flags) => names((await command(['export', '--format', 'csv', ...flags])).stdout).sort();
  expect(await exported('--actor', 'éQUIPE ibis, inc.', '--actor', 'FERRET')).toEqual(['a', 'b']);
  expect(await exported('--actor', TEAM, '--actor', 'Ferret', '--family', 'Qakbot')).toEqual(['a']);
  expect(await exported('--actor', 'Ferret', '--include-private')).toEqual(['b', 'c']);
  expect(await command(['export', '--format', 'csv', '--actor', ' '])).toMatchObject({ status: 2, stdout: '' });

  const { cursor } = await changes('0');
  await learn(list('b', { actors: ['Other'] }), list('c', { families: ['Other'] }), list('e', { actors: ['Ferret'] }));
  await learn(list('f', { families: ['Ferret'] }));
  const ended = async (...flags) =>
    parse((await changes(cursor, 'csv', ...flags)).stdout, { columns: true })
      .map(({ value, active_until }) => `${value[0]} ${Date.parse(active_until) <= Date.now()}`)
      .sort();
  expect(await ended('--actor', 'ferret')).toEqual(['b true', 'e false']);
  expect(await ended('--family', 'ferret')).toEqual(['c true', 'f false']);

  const { url } = await run('--roles', 'server');
  const answer = await ask(`${url}/v1/export/csv?actor=${encodeURIComponent(TEAM)}&actor=ferret`);
  expect(names(await answer.text()).sort()).toEqual(['a', 'e']);
  expect((await ask(`${url}/v1/export/csv?actor=`)).status).toBe(400);
});
