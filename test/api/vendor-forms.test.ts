// The forms of request in which the vendor's SDK differs from the API's documents.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import {
  Appliance,
  Cloud,
  cloudOptions,
  SamplesApi,
  UrlApi,
  wireNamesOptions,
  workerOptions,
  WorkerTasksApi,
} from '../../src/index.js';
import { temporaryDirectory } from '../support/backends.js';
import { httpServer } from '../support/network.js';
import { simulate } from '../support/simulator.js';

function closedLater(client) {
  onTestFinished(() => client.close());
  return client;
}

/** A cloud that keeps the requests that it gets. */
async function recordingCloud(options) {
  const requests = [];
  const url = await httpServer(async (request, response) => {
    requests.push({ type: request.headers['content-type'], ...JSON.parse(await text(request)).root.query });
    response.end('{"root": {"requested_url": "x", "entries": [], "files": [], "deleted_hashes": ["a"]}}');
  });
  return { requests, cloud: closedLater(new Cloud(cloudOptions.parse({ url, username: 'u', password: 'secret', ...options }))) };
}

test.each([
  [undefined, true],
  [false, false],
])('with cloud.private %s, every question about a URL says private: %s', async (setting, sent) => {
  const { cloud, requests } = await recordingCloud({ private: setting });
  const api = new UrlApi(cloud);
  await api.report('http://a.example/');
  await api.reports(['http://a.example/']);
  await api.files({ url: 'http://a.example/', page: '2' });
  expect(requests.map((request) => request.private)).toEqual([sent, sent, sent]);
});

test('a bulk deletion is JSON, with its time as a string', async () => {
  const { cloud, requests } = await recordingCloud();
  await new SamplesApi(cloud).deleteMany('md5', ['a'], 2_000_000_000);
  await new SamplesApi(cloud).deleteMany('md5', ['a']);
  const common = { type: 'application/json', hash_type: 'md5', hashes: ['a'] };
  expect(requests).toEqual([{ ...common, delete_on: '2000000000' }, common]);
});

test.each([
  [{ task_label_header: 'X-TiScale-Token' }, 'mail', 'Token mail', [1, 2, 4]],
  [{ task_label_header: 'X-TiScale-Token' }, 'Token mail', 'Token mail', [2, 4]],
  [{ task_label_header: 'X-TiScale-Token', task_label_prefix: '' }, 'mail', 'mail', [1, 2, 4]],
  [{ task_label_header: 'X-Scale-Token' }, 'mail', 'mail', [1, 2, 4]],
])('with %j, the label %j is sent as %j, and finds the tasks %j', async (names, label, sent, found) => {
  const { fleet } = await simulate({ labelHeader: names.task_label_header });
  const worker = await fleet.addWorker();
  for (const label of ['mail', 'Token mail', 'Token web']) worker.add({ label });
  const api = new WorkerTasksApi(
    closedLater(new Appliance(workerOptions.parse(fleet.addresses[0]), wireNamesOptions.parse(names))),
  );
  const file = join(temporaryDirectory(), 'sample');
  writeFileSync(file, 'harmless');
  await api.submitFile(file, { label });
  expect(worker.history.at(-1).label).toBe(sent);
  expect((await api.list({ label })).document.map(({ task_id }) => task_id).sort()).toEqual(found);
});
