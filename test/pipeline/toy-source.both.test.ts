import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { runCommand } from '../../src/cli/program.js';
import { freshBackends, keysIn, openMigrated } from '../support/backends.js';
import { queryLake } from '../support/lake.js';
import { TOY_MIGRATION, toyCatalog } from './toy-source.js';

const began = Date.now();
const reading = (daysAgo, celsius) => ({ taken_at: new Date(began - daysAgo * 86_400_000).toISOString(), celsius });

test('a source and a kind from outside src/ go through the engine, both sinks, the indicators, status, audit and replay', async () => {
  const served = { attic: [reading(30, 1), reading(3, 2), reading(2, 'warm')], cellar: [reading(2, 3)] };
  const calls = [];
  const stores = await freshBackends();
  const { database, objects } = await openMigrated(stores);
  await database.script(TOY_MIGRATION);
  const file = join(stores.data_dir, 'threatweir.yaml');
  writeFileSync(file, stringify({ ...stores, sources: { thermometers: { sensors: ['attic', 'cellar'], retention: '10d' } } }));

  async function output(args, wantedStatus = 0) {
    const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
    const ended = Promise.all([text(stdout), text(stderr)]);
    const host = { stdin, stdout, stderr, stopRequested: () => new Promise(() => {}) };
    const status = await runCommand(['--config', file, ...args], host, toyCatalog(served, calls));
    for (const stream of [stdout, stderr]) stream.end();
    const [printed, said] = await ended;
    expect(status, said).toBe(wantedStatus);
    return printed;
  }
  const rows = async (args, status) => JSON.parse(await output([...args.split(' '), '--format', 'json'], status));
  const stored = async () => ({
    postgres: (await database.query('SELECT celsius FROM readings ORDER BY 1')).map((row) => row.celsius),
    lake: (await queryLake(objects, 'readings', 'SELECT celsius FROM lake ORDER BY 1')).map((row) => row.celsius),
  });

  expect(await rows('run --once')).toMatchObject([{ source: 'thermometers', streams: 2, records: 3, dead_letters: 1 }]);
  served.cellar.push(reading(1, 4));
  expect(await rows('run --once')).toMatchObject([{ records: 1, dead_letters: 0 }]);
  // The kind's own retention has taken the oldest reading out of Postgres.
  expect(await stored()).toEqual({ postgres: [2, 3, 4], lake: [1, 2, 3, 4] });

  const indicators = [
    { value: 'http://attic.example/', verdict: 'known', sources: ['thermometers'], first_seen: served.attic[0].taken_at },
    { value: 'http://cellar.example/', verdict: 'malicious', families: ['Heatwave'] },
  ];
  for (const command of [['query'], ['lake', 'query']])
    expect(JSON.parse(await output([...command, 'SELECT * FROM indicators ORDER BY value', '--format', 'json']))).toMatchObject(
      indicators,
    );
  expect(await rows('lookup cellar.example/#top')).toMatchObject([
    { active: true, evidence: [{ superseded: false }, { superseded: true }] },
  ]);
  expect(await output(['export', '--format', 'zeek'])).toMatch(/desc\ncellar.example\/\t.*Heatwave.*\n$/);

  expect((await rows('status')).map(({ part, name, state, records }) => [part, name, state, records])).toEqual([
    ['thermometers', 'attic', 'ok', 3],
    ['thermometers', 'cellar', 'ok', 2],
    ['batteries', 'all', 'ok', 2],
    ['sink', 'postgres', 'ok', null],
    ['sink', 'lake', 'ok', null],
    ['tables', 'all', 'ok', 5],
    ['backend', 'database', 'ok', null],
    ['backend', 'objects', 'ok', null],
    ['backend', 'agreement', 'ok', null],
    ['audit', 'verified up to', 'ok', null],
    ['gaps', 'all', 'ok', 0],
    ['dead_letters', 'thermometers', 'warning', 1],
  ]);
  expect(await rows('doctor')).toContainEqual({ check: 'thermometers', state: 'ok', detail: '2 sensors' });
  expect(await rows('dead-letters retry --all', 1)).toMatchObject([{ outcome: 'open', detail: 'Recalibrate, and ignore warm' }]);
  const total = (audited, count) => audited.reduce((sum, row) => sum + row[count], 0);
  const audited = await rows('audit');
  expect(['records', 'postgres', 'retired', 'lake'].map((count) => total(audited, count))).toEqual([4, 3, 1, 4]);

  await database.script('DELETE FROM readings; DELETE FROM streams');
  for (const key of await keysIn(objects, 'lake/readings/')) await objects.delete(key);
  expect(total(await rows('audit', 1), 'differences')).toBe(7);
  expect(await rows('replay')).toEqual([{ source: 'thermometers', objects: 4, events: 5, unreadable: 0 }]);
  expect(await stored()).toEqual({ postgres: [2, 3, 4], lake: [1, 2, 3, 4] });
  expect(total(await rows('audit'), 'differences')).toBe(0);
  // The replay has restored the cursors too, so nothing is fetched again.
  expect(await rows('run --once')).toMatchObject([{ records: 0 }]);
  expect(calls).toEqual(['prune', 'prune', 'afterReplay', 'prune']);
});
