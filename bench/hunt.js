// `hunt` beside matchy, an indicator matcher in Rust, and on logs of other kinds.
import { execFileSync } from 'node:child_process';
import { appendFileSync, closeSync, createReadStream, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { chunks } from '../dist/core/collections.js';
import { sideBySide } from './support/figures.js';
import { download, ecsEvent, listedValues, writeLog } from './support/logs.js';
import { start } from './support/process.js';
import { expectCount, query, settle } from './support/stack.js';

/** It is compiled once, which takes some minutes. */
function installMatchy() {
  const root = resolve('node_modules/.cache/matchy');
  const quietly = { stdio: ['ignore', process.stderr, process.stderr] };
  execFileSync('cargo', ['install', '--quiet', '--locked', '--root', root, 'matchy@2.0.1'], quietly);
  return join(root, 'bin/matchy');
}

/** Lists URLs, domains and ranges beside the files that `deployment` holds, and gives matchy all of them. */
async function prepare({ directory, count }, deployment, matchy) {
  const [list, database] = [join(directory, 'values.txt'), join(directory, 'values.mxy')];
  const listed = listedValues(count / 50);
  writeFileSync(list, Object.values(listed).flat().join('\n'));
  await deployment.start(['indicators', 'import', list, '--source', 'benchmark']).ended;
  const files = await query(deployment.url, 'SELECT sha1, sha256, md5 FROM threatweir.detections ORDER BY sha1');
  appendFileSync(list, `\n${files.flatMap((file) => Object.values(file).filter(Boolean)).join('\n')}`);
  await start(['build', list, '--output', database], { program: matchy }).ended;
  return { database, bad: { hash: files.flatMap(({ sha256 }) => sha256 ?? []), ...listed } };
}

/** `deployment` holds the detections. */
export async function measureHunt(plan, deployment) {
  const { runs, directory, count } = plan;
  const matchy = installMatchy();
  const { database, bad } = await prepare(plan, deployment, matchy);
  const [log, output] = [join(directory, 'log'), join(directory, 'output')];
  const bytes = count * 1000;
  const medians = {};

  async function timed(begin, events, stdin) {
    const stdout = openSync(output, 'w');
    const { seconds, megabytes, cpu } = await begin({ stdout, stdin }).ended.finally(() => closeSync(stdout));
    const rows = readFileSync(output, 'latin1').split('\n').length - 1;
    return { seconds, rate: events / seconds, megabytes, cpu, rows };
  }

  async function hunt(path, events, matches) {
    const figures = await timed((options) => deployment.start(['hunt', path, '--format', 'csv'], options), events);
    expectCount('rows of hunt', figures.rows - 1, matches);
    return figures;
  }

  /** matchy gives one file to one core, and shares out only what it reads from its standard input. */
  async function withMatchy(events, isPiped) {
    const stdin = openSync(log, 'r');
    const begin = (options) => start(['match', database, isPiped ? '-' : log], { program: matchy, ...options });
    const figures = await timed(begin, events, stdin).finally(() => closeSync(stdin));
    if (figures.rows === 0) throw new Error('matchy found nothing');
    return figures;
  }

  async function measure(measurements, times = runs) {
    await settle();
    Object.assign(medians, await sideBySide(times, measurements));
  }

  const downloads = (oneIn) => (number) => download(number, bad, oneIn);
  const processes = (number) => ecsEvent(number, number % 1000 === 0 ? bad.hash[(number / 1000) % bad.hash.length] : undefined);

  writeLog(log, 'ndjson', 1, downloads(1000));
  await measure({ small_file_without_filter: () => hunt(log, 1000, 1) });

  const LOGS = { ecs: ['ndjson', processes], zeek: ['zeek'], csv: ['csv'], kv: ['kv'], ndjson: ['ndjson'] };
  let events;
  for (const [name, [format, eventOf = downloads(1000)]] of Object.entries(LOGS)) {
    events = writeLog(log, format, bytes, eventOf);
    // The first hunt builds the filter, as matchy's database was built beforehand.
    if (!medians.first_hunt) await measure({ first_hunt: () => hunt(log, events, events / 1000) }, 1);
    await measure({
      [`hunt_${name}`]: () => hunt(log, events, events / 1000),
      [`matchy_${name}`]: () => withMatchy(events, false),
      [`matchy_piped_${name}`]: () => withMatchy(events, true),
    });
  }

  // The rest are made of the last log.
  const [folder, other] = [join(directory, 'logs'), join(directory, 'other')];
  mkdirSync(folder);
  writeFileSync(other, '');
  let [rest, files] = [Buffer.alloc(0), 0];
  for await (const part of createReadStream(log, { highWaterMark: 100_000 })) {
    const lines = Buffer.concat([rest, part]);
    rest = lines.subarray(lines.lastIndexOf('\n') + 1);
    writeFileSync(join(folder, `${files++}.log`), lines.subarray(0, lines.length - rest.length));
    appendFileSync(other, gzipSync(part, { level: 1 }));
  }
  await measure({ small_files: () => hunt(folder, events, events / 1000), gzipped: () => hunt(other, events, events / 1000) });
  rmSync(folder, { recursive: true });

  writeFileSync(other, '');
  for (let copy = 0; copy < 10; copy++)
    for await (const part of createReadStream(log, { highWaterMark: 2 ** 24 })) appendFileSync(other, part);
  await measure({ ten_times: () => hunt(other, 10 * events, events / 100) }, 1);
  rmSync(other);

  events = writeLog(log, 'ndjson', bytes / 10, downloads(10));
  await measure({ a_tenth_match: () => hunt(log, events, events / 10) });

  const { userTopics, qualify } = deployment.backends;
  const [from, to] = ['logs', 'enriched'].map((name) => qualify({ name }));
  await userTopics.create(from, { compacted: false });
  for (const numbers of chunks(Array(count).keys(), 2000))
    await userTopics.publish(
      from,
      numbers.map((number) => ({ key: null, value: Buffer.from(JSON.stringify(download(number, bad, 1000))) })),
    );
  deployment.config.intel = { enrich: [{ from, to }] };
  await measure({ topic: () => timed((options) => deployment.start(['run', '--once', '--roles', 'enrich'], options), count) }, 1);
  const ends = Object.values(await deployment.backends.topics.endOffsets([to]));
  expectCount(
    'enriched events',
    ends.reduce((all, end) => all + end),
    count,
  );

  const lowest = (peer) =>
    Math.min(...Object.keys(LOGS).map((name) => medians[`hunt_${name}`].rate / medians[`${peer}_${name}`].rate));
  return {
    hunt_vs_matchy: lowest('matchy'),
    hunt_vs_matchy_piped: lowest('matchy_piped'),
    hunt_megabytes: Math.max(
      ...Object.entries(medians).flatMap(([name, { megabytes }]) => (/^(?:matchy|topic)/.test(name) ? [] : megabytes)),
    ),
    hunt_small_file_seconds: medians.small_file_without_filter.seconds,
    ...Object.fromEntries(
      ['gzipped', 'small_files', 'a_tenth_match', 'topic'].map((name) => [`${name}_events_per_second`, medians[name].rate]),
    ),
    medians,
  };
}
