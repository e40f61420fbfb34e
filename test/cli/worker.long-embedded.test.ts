import { hash, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';

async function fleetOfTwo() {
  const deployment = await deploy({}, { workers: 2, blank: true });
  const { fleet, config } = deployment;
  const hub = await fleet.addHub();
  deployment.clock.set(deployment.now);
  const file = join(config.data_dir, 'sample ü.bin');
  writeFileSync(file, randomBytes(3_000_000));
  const on =
    (name) =>
    (...args) =>
      deployment.command(['worker', '--worker', name, ...args], { cwd: config.data_dir });
  const rows = (...args) => deployment.rows('worker', '--worker', 'worker-1', ...args);
  return {
    ...deployment,
    hub,
    file,
    sha1: hash('sha1', readFileSync(file)),
    on,
    run: on('worker-1'),
    rows,
    worker: fleet.workers[0],
  };
}

test('files, URLs and images are submitted with their options', async () => {
  const { worker, file, sha1, run, rows } = await fleetOfTwo();
  const common = [
    '--custom-data',
    '{"case": 12345678901234567890}',
    '--user-data',
    '{"password_list": ["infected"]}',
    '--label',
    'mail',
  ];
  expect(await rows('submit', file, '--hash', sha1, ...common)).toEqual([
    { task_url: `${worker.server.url}/api/scale/v1/task/1` },
  ]);
  await rows(
    'submit',
    '--url',
    'https://files.example/a.exe',
    '--hash',
    'a'.repeat(64),
    '--download-header',
    'X-Key: open sesame',
    ...common,
  );
  await rows(
    'submit',
    '--image',
    'example/app:1',
    '--platform',
    'linux/arm64',
    '--registry-user',
    'me',
    '--registry-secret',
    'registry secret',
  );
  const user_data = '{"password_list":["infected"]}';
  expect(worker.history).toMatchObject([
    {
      label: 'mail',
      fileName: 'sample ü.bin',
      hashes: { sha1 },
      request: { user_data, custom_data: `{"case":12345678901234567890,"integrity_check_hash":"${sha1}"}` },
    },
    {
      label: 'mail',
      request: {
        url: 'https://files.example/a.exe',
        hash: 'a'.repeat(64),
        custom_authorization_header: { 'X-Key': 'open sesame' },
        user_data,
      },
    },
    {
      request: {
        image: 'example/app:1',
        image_platform: 'linux/arm64',
        credential_helper_authentication: { Username: 'me', Secret: 'registry secret' },
      },
    },
  ]);
  expect(JSON.parse((await run('submit', file, '--sync', '--report-type', 'large')).stdout).tc_report[0]).toHaveProperty(
    'indicators',
  );
  expect(await run('submit', file, '--hash', 'b'.repeat(40))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('integrity check failed'),
  });
  expect(await run('submit', 'absent.bin')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('absent.bin cannot be sent'),
  });

  worker.server.requests.length = 0;
  worker.server.faults.add({ status: 502 });
  expect(await run('submit', file)).toMatchObject({ status: 1, stderr: expect.stringContaining('It was not sent again') });
  expect(worker.server.requests).toHaveLength(1);
});

test("--wait follows a Hub's link to a configured Worker, and to no other", async () => {
  const { fleet, config, file, sha1, on } = await fleetOfTwo();
  const { status, stdout } = await on('hub')('submit', file, '--wait');
  expect([status, JSON.parse(stdout).tc_report[0].info.file.hashes]).toEqual([
    0,
    expect.arrayContaining([{ name: 'sha1', value: sha1 }]),
  ]);
  config.workers = config.workers.filter(({ name }) => name !== 'worker-2');
  expect(await on('hub')('submit', file, '--wait')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not a task on a configured Worker'),
  });
  expect([fleet.workers[1].history.length, fleet.workers[1].server.requests]).toEqual([1, []]);
});

test('tasks are listed and got, and deleted only with consent', async () => {
  const { worker, now, run, rows, command } = await fleetOfTwo();
  for (const age of [600, 300, 0]) worker.add({ submitted: now - age, label: `label-${age}`, files: 3 });
  expect(await rows('tasks', 'list', '--older-than', '1m', '--label', 'label-300')).toMatchObject([{ task_id: 2 }]);
  const flags = [
    '--top-container-only',
    '--view',
    'extended',
    '--include-fields',
    'a.b,c',
    '--exclude-fields',
    'd',
    '--full',
    '--v13',
  ];
  expect(JSON.parse((await run('tasks', 'get', '1', ...flags)).stdout).tc_report).toHaveLength(1);
  expect(decodeURIComponent(worker.server.requests.at(-1).url)).toContain(
    '?view=extended&top_container_only=true&include_fields=["a.b","c"]&exclude_fields=["d"]&full=1&v13=1',
  );
  expect(await run('tasks', 'delete', '3')).toMatchObject({ status: 2, stderr: expect.stringContaining('--yes') });
  await run('tasks', 'delete', '1', '--yes');
  await run('tasks', 'delete', '--older-than', '2m', '--yes');
  expect(await rows('tasks', 'list')).toMatchObject([{ task_id: 3 }]);
  expect(await command(['worker', 'tasks', 'list'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('worker-1, worker-2, hub'),
  });
});

test('mode, statistics, licence, rule sets and the support archive', async () => {
  const { worker, hub, file, config, on, run, rows } = await fleetOfTwo();
  await run('pause');
  expect(await rows('status')).toMatchObject([{ availability: 'paused', paused: true, queue_size: 0 }]);
  await run('resume');
  expect(worker.state.unavailableReason).toBeUndefined();
  expect((await rows('stats'))[0]).toEqual({ counter: 'files_submitted', '1m': 0, '10m': 0, '1h': 0, '8h': 0, '1d': 0 });
  expect((await rows('metrics'))[0]).toEqual({ name: 'node_memory_Mapped_bytes', labels: { job: 'node' }, value: '1.2e+08' });

  worker.state.machineId = undefined;
  expect([await rows('license', 'show'), (await run('licence', 'machine-id')).status, worker.state.machineId]).toEqual([
    [{ status: 'NO_MACHINE_ID' }],
    2,
    undefined,
  ]);
  expect((await run('licence', 'machine-id', '--yes')).stdout).toBe('machine-2\n');
  expect((await run('licence', 'upload', file, '--yes')).stdout).toBe('License is applied\n');
  expect(await rows('licence', 'show')).toMatchObject([{ status: 'VALID', machineId: 'machine-2' }]);

  worker.state.ruleSets[0].errors.push('broken');
  expect(await rows('rules', 'status', '--errors-only')).toMatchObject([{ key: 'simulated-rules', errors: ['broken'] }]);
  await run('rules', 'resync');
  expect(await rows('rules', 'id')).toEqual([{ id: 'rules-2' }]);

  hub.faults.add({ damage: 'cut' });
  const archives = () => readdirSync(config.data_dir).filter((name) => name.includes('zip'));
  expect([(await on('hub')('support')).status, archives()]).toEqual([1, []]);
  expect([(await on('hub')('support')).status, archives()]).toEqual([0, ['hub-support.zip']]);
  expect(readFileSync(join(config.data_dir, 'hub-support.zip'))).toHaveLength(22);
});
