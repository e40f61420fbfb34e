import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readListing } from '../../src/api/cloud/listings.js';
import { groupBy } from '../../src/core/collections.js';
import { stringifyJson } from '../../src/core/json.js';
import { rawPage } from '../../src/records/page.js';
import { eventsOf } from '../../src/transforms/events.js';
import { report, reportedFile } from '../support/events.js';
import { forAll } from '../support/property.js';

const SHA1 = 'a'.repeat(40);
const AT = '2026-01-01T00:00:00.000Z';
const URL = 'http://a.example/';
const DEEP = JSON.parse('['.repeat(150) + ']'.repeat(150));

const pageOf = (type, context, content) =>
  rawPage(type, { repeats: [], ...context }, Buffer.from(typeof content === 'string' ? content : stringifyJson(content)));

/** The same page as release 0.1.0 archived it. */
const released = (page) => ({ ...page, lenient: undefined });

function read(page) {
  const events = eventsOf({ source: 'source', stream: 'stream', pages: [page] }, 'raw/key');
  const byKind = [...groupBy(events, ({ kind }) => kind.name)].map(([name, all]) => [name, all.map(({ event }) => event)]);
  return { bad_fields: [], dead_letters: [], ...Object.fromEntries(byKind) };
}
const onRecord = ({ bad_fields }) => Object.fromEntries(bad_fields.map(({ field, value }) => [field, value]));

const feed = (fields, more) =>
  pageOf(
    'family_feed',
    { family: 'Emotet' },
    { root: { feed: { time_range: { to: 1 }, entries: [{ sha1: SHA1, record_on: AT, ...fields }], ...more } } },
  );
const urlReport = (fields) =>
  pageOf('url_reports', { urls: [URL] }, { root: { entries: [{ classification: 'malicious', ...fields }] } });
const worker = (task) => pageOf('worker_report', { worker: 'worker-1' }, task);
const usage = (...usage_report) =>
  pageOf(
    'usage',
    { account: 'a', username: null, period: 'day', from: '2026-01-01', to: '2026-01-01', changed: [['2026-01-01', AT]] },
    { usage_reports: [{ date: '2026-01-01', usage_report }] },
  );
const telemetry = (answers) =>
  pageOf(
    'worker_telemetry',
    { worker: 'worker-1', kind: 'worker' },
    Object.fromEntries(Object.entries(answers).map(([name, body]) => [name, { status: 200, body: stringifyJson(body) }])),
  );

test.each([
  ['sample_size', 'unknown', 'unknown'],
  ['sample_size', 2n ** 64n, '18446744073709551616'],
  ['sample_size', 1.5, '1.5'],
  ['sha256', '-', '-'],
  ['container_hash', 7, '7'],
  ['last_seen_on', 1_767_225_600_000, '1767225600000'],
  ['sample_available', 'perhaps', 'perhaps'],
  ['family_name', { a: [1] }, '{"a":[1]}'],
  ['tags', 'none', 'none'],
])('a feed entry whose %s is %s lands as if it had none, and the value is on record', (field, value, text) => {
  for (const page of [feed({ [field]: value, priority: 3 }), released(feed({ [field]: value, priority: 3 }))]) {
    const { detections, bad_fields, dead_letters } = read(page);
    const [without] = read({ ...feed({ priority: 3 }), observed_at: page.observed_at }).detections;
    expect([detections, dead_letters]).toEqual([[without], []]);
    expect(bad_fields).toMatchObject([
      { source: 'source', kind: 'detections', record_id: without.event_id, field, value: text, raw_ref: 'raw/key#0' },
    ]);
  }
});

test('XML, values that nest too deep, and the fields of the page itself are read the same way', () => {
  const entry = `<sha1>${SHA1}</sha1><record_on>${AT}</record_on><sample_size>unknown</sample_size><md5>a</md5><md5>b</md5>`;
  const xml = `<root><feed><time_range><to>1</to></time_range><entries><item>${entry}</item></entries></feed></root>`;
  expect(onRecord(read(pageOf('family_feed', { family: 'Emotet' }, xml)))).toEqual({ sample_size: 'unknown', md5: '["a","b"]' });

  const all = read(feed({ later: DEEP, tags: { actors: DEEP } }, { name: [], categories: ['bots', {}] }));
  expect(all.detections).toMatchObject([{ extra: null, tags: {}, feed_name: null, categories: ['bots'] }]);
  expect(Object.keys(onRecord(all)).sort()).toEqual(['extra', 'feed.categories.1', 'feed.name', 'tags']);
});

test.each([
  ['an entry without a hash', feed({ sha1: '-', sample_size: 'unknown' })],
  ['an entry without a time', feed({ record_on: 1_767_225_600_000 })],
  ['a feed without its entries', feed({}, { entries: 'none' })],
  ['a report on no URL', urlReport({ requested_url: {} })],
  ['a task whose id is out of range', worker(report(2n ** 64n, []))],
  ['a task without its files', worker(report(1, 'none'))],
  ['a finished task without a report', worker({ task_id: 1, submitted: 1, processed: 'soon' })],
  ['a count of queries', usage({ product: 'A', number_of_queries: 'many', used_bytes: 5 }, { product: 'B', used_bytes: 1 })],
  ['a count of bytes', usage({ product: 'A', number_of_queries: 5, used_bytes: -1 })],
  ['a sum of bytes', usage({ product: 'A', used_bytes: 2n ** 62n }, { product: 'A', used_bytes: 2n ** 62n })],
  ['a product', usage({ product: {}, number_of_queries: 5 }, { product: 'B', number_of_queries: 1 })],
])('%s that cannot be read is still a dead letter', (_, page) => {
  const { dead_letters, ...others } = read(page);
  expect([dead_letters.length, others]).toEqual([1, { bad_fields: [] }]);
});

test('only the smallest part that can be spared is left out, and is named as it was served', () => {
  const all = read(
    urlReport({
      categories: [{}, 'phishing', [], 'spam'],
      analysis: { analysis_history: [7, { analysis_id: 'a', analysis_time: 'then' }], statistics: { total: 2, known: 'few' } },
      dynamic_analysis: [{ analysis_id: 'b', risk_score: 'high' }],
      third_party_reputations: 'none',
    }),
  );
  expect(all.url_reports).toMatchObject([
    {
      ...{ verdict: 'malicious', categories: ['phishing', 'spam'], file_statistics: { total: 2 }, reputations: [] },
      ...{ analyses: [{ analysis_id: 'a', analysis_time: null }], sandbox_results: [{ analysis_id: 'b', risk_score: null }] },
    },
  ]);
  expect(onRecord(all)).toEqual({
    ...{ 'categories.0': '{}', 'categories.2': '[]', 'dynamic_analysis.0.risk_score': 'high', third_party_reputations: 'none' },
    ...{ 'analysis.analysis_history.0': '7', 'analysis.analysis_history.1.analysis_time': 'then' },
    'analysis.statistics.known': 'few',
  });
});

test('notifications, downloaded files, tasks, labels, telemetry and usage all land', () => {
  const notified = { url: URL, analysis_id: 'a', analysis_time: AT, final_url: [] };
  const hashes = [
    { name: {}, value: 'x' },
    { name: 'sha1', value: SHA1 },
    { name: 'sha256', value: '-' },
  ];
  const file = reportedFile(0, { classification: 3, factor: 'high' }, { size: -(2n ** 64n), entropy: 'NaN', hashes });
  const cases = [
    [pageOf('url_notifications', {}, { root: { urls: [notified] } }), { url_analyses: [{ final_url: null }] }, ['final_url']],
    [
      pageOf('url_files', { url: URL }, { root: { files: [{ sha1: SHA1, md5: '-' }] } }),
      { url_files: [{ sha1: SHA1, md5: null }] },
      ['md5'],
    ],
    [
      worker(report(1, [file], { processed: 1_767_225_605_000 })),
      { worker_tasks: [{ status: 'processed', verdict: 'malicious', processed: null }], worker_files: [{ sha1: SHA1 }] },
      ['classification.factor', 'info.file.entropy', 'info.file.hashes.0', 'processed', 'sha256', 'size'],
    ],
    [
      pageOf('worker_task_list', { worker: 'w', label: 'mail', news: [0] }, [{ task_id: 1, submitted: 1, processed: 'soon' }]),
      { worker_task_labels: [{ label: 'mail' }] },
      ['processed'],
    ],
    [
      telemetry({ sysinfo: { queue_size: 'long', root_space: 5, load_average: [1, 'x', 3], max_queue_size: 2n ** 64n } }),
      { worker_status: [{ queue_size: null, root_space: 5, load_average: [], max_queue_size: null, errors: {} }] },
      ['max_queue_size', 'sysinfo.load_average', 'sysinfo.queue_size'],
    ],
    [
      usage({ product: 'A', number_of_queries: 5, allocation: [{ name: 'x', used_bytes: 'some' }] }),
      { usage: [{ queries: 5, allocation: [{ name: 'x', used_bytes: null }] }] },
      ['allocation.0.used_bytes'],
    ],
  ];
  for (const [page, rows, fields] of cases) {
    const all = read(page);
    expect(all).toMatchObject({ ...rows, dead_letters: [] });
    expect(Object.keys(onRecord(all)).sort()).toEqual(fields);
  }
});

test('an entry of an account lands, also under the key that the release gave it for being invalid', () => {
  const body = Buffer.from(stringifyJson({ users: [{ username: 'u/a/b', enabled: 'sort of' }] }));
  const listing = (key) => pageOf('account_listing', { account: 'a', type: 'users', changed: [[key, AT]] }, body.toString());
  const [invalid] = readListing('users', { body }, false).entries.keys();
  expect(invalid).toMatch(/^invalid\//);
  for (const all of [read(listing('u/a/b')), read(released(listing(invalid)))]) {
    expect(all).toMatchObject({ account_changes: [{ key: 'u/a/b', data: { enabled: null } }], dead_letters: [] });
    expect(onRecord(all)).toEqual({ enabled: 'sort of' });
  }
});

test('whatever an optional field holds, the entry lands', () => {
  const fields = fc.constantFrom('categories', 'analysis', 'dynamic_analysis', 'third_party_reputations', 'last_seen', 'reason');
  const inner = fc.constantFrom('analysis_history', 'last_analysis', 'statistics', 'sources', 'analysis_id', 'analysis_time');
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 4 }, fc.jsonValue({ maxDepth: 1 }), fc.array(tie('value')), fc.dictionary(inner, tie('value'))),
  }));
  return forAll(fc.dictionary(fields, value), (given) =>
    expect(read(urlReport(given))).toMatchObject({ url_reports: [{ verdict: 'malicious' }], dead_letters: [] }),
  );
});

test('a page of the release keeps the events that it gave then, and gains those that were rejected', () => {
  const [intact, twin] = [reportedFile(0, undefined, { entropy: 'NaN' }), reportedFile(0, { classification: 3 }, { size: '?' })];
  const then = read(released(worker(report(1, [{ ...twin, info: null }, intact]))));
  const now = read(released(worker(report(1, [twin, intact]))));
  const ids = (events) => events.map(({ event_id }) => event_id);
  expect(ids(now.worker_files)).toEqual([...ids(then.worker_files), expect.any(String)]);
  expect(now.worker_tasks).toMatchObject([{ file_count: 1 }, { file_count: 2, verdict: 'malicious' }]);
  expect([onRecord(now), now.dead_letters]).toEqual([{ 'info.file.size': '?' }, []]);
  expect(read(worker(report(1, [twin, intact]))).worker_tasks).toHaveLength(1);

  // The release stored this poll without anything from the endpoint, and an event never changes.
  const poll = read(released(telemetry({ sysinfo: { queue_size: 'long', root_space: 5 } })));
  expect(poll).toMatchObject({
    worker_status: [{ root_space: null, errors: { sysinfo: expect.any(String) } }],
    dead_letters: [],
  });
  expect(onRecord(poll)).toEqual({ 'sysinfo.queue_size': 'long' });
});
