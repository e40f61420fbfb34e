// Each fault takes the campaign, and resolves once it has truly happened. Most do not wait for the pipeline to recover, so
// that the next one meets it halfway.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { sleep } from '../../src/core/retry.js';
import { HOUR, MINUTE } from '../../src/core/time.js';
import { UNPOLLED_WORKER } from './traffic.js';

const stack = (...args) => promisify(execFile)('bash', ['scripts/stack.sh', ...args]);

/** The writes that faults are aimed at, as protocols.ts names them. */
const WRITES = {
  postgres: [/^COPY/, /UPDATE threatweir.streams/, /INSERT INTO threatweir.streams/, /lake_files/, /url_queue/],
  kafka: [/^Produce/, /^Produce.*(url_|usage|account)/, /^OffsetCommit/],
  s3: [/PUT.*\/raw\//, /PUT.*\/lake\//, /PUT.*\/iceberg\//, /PUT.*\/pending\//, /DELETE.*\/pending\//],
};

/** Calls `act` between one such write by one of the replicas and its acknowledgement, which is dropped if `act` returns true. */
async function atWrite({ until }, replicas, backend, pattern, act) {
  let sprung = false;
  const traps = replicas.map((replica) => (to, write) => {
    if (sprung || to !== backend || !pattern.test(write)) return false;
    sprung = true;
    return act(replica);
  });
  replicas.forEach((replica, index) => replica.traps.add(traps[index]));
  await until(`a write to ${backend} like ${pattern}`, () => sprung);
  replicas.forEach((replica, index) => replica.traps.delete(traps[index]));
}

function anyWrite(dice) {
  const backend = dice.pick(Object.keys(WRITES));
  return [backend, dice.pick(WRITES[backend])];
}

async function killAndStart({ victim, dice }) {
  const downMs = dice.between(0, 1000);
  await victim.stop('SIGKILL');
  await sleep(downMs);
  victim.start();
}

async function killAtWrite(campaign, backend, pattern) {
  await atWrite(campaign, [campaign.victim], backend, pattern, (victim) => Boolean(victim.stop('SIGKILL')));
  await killAndStart(campaign);
}

/** The writes of a commit, and of a merge. */
const COMMITTER_WRITES = [/PUT.*\/iceberg\/.*avro/, /PUT.*\/iceberg\/.*metadata/, /PUT.*\/iceberg\/.*(parquet|sources|index)/];

/** Every upload of the victim's is cut off at its marker, so a page that it has fetched is nowhere but in its memory. */
async function killBeforeArchive(campaign) {
  const { victim } = campaign;
  const block = (_, write) => /PUT.*\/pending\/.*family_feed/.test(write);
  await atWrite(campaign, [victim], 's3', /PUT.*\/pending\/.*family_feed/, () => Boolean(victim.traps.add(block)));
  // Time for a checkpoint, in a build that would save one now.
  await sleep(2000);
  await killAndStart(campaign);
  victim.traps.delete(block);
}

async function freeze(replica, ms) {
  replica.process.signal('SIGSTOP');
  await sleep(ms);
  replica.process.signal('SIGCONT');
}

/** For longer than `takeover`, so that it wakes up to find its leases and partitions gone. */
async function freezeAtWrite(campaign) {
  const { dice, replicas, config } = campaign;
  const ms = parseInt(config.takeover) * 1000 + dice.between(1500, 4000);
  let thawed;
  await atWrite(campaign, replicas, ...anyWrite(dice), (replica) => void (thawed = freeze(replica, ms)));
  await thawed;
}

const cut = (backend) => (campaign) =>
  atWrite(campaign, campaign.replicas, backend, campaign.dice.pick(WRITES[backend]), () => true);

const restart = (service) => async (campaign) => {
  await stack(campaign.dice.pick(['stop', 'crash']), service);
  await stack('up', service);
};

/** The cloud, the list's host and one Worker all misbehave, at times for longer than a request is retried. */
const misbehave =
  (choose) =>
  async ({ simulator, dice, until }) => {
    const worker = dice.pick(simulator.fleet.workers.filter(({ name }) => name !== UNPOLLED_WORKER));
    const path = dice.pick(['', '/feed/', '/notifications/', '/bulk_query/', '/usage/', '/management/']);
    const met = simulator.cloud.faults.triggered;
    simulator.cloud.faults.add({ path, times: dice.between(1, 8), ...choose(dice, 'cloud') });
    worker.server.faults.add({ path: dice.pick(['', '/task']), times: dice.between(1, 4), ...choose(dice, 'worker') });
    simulator.sharing.server.faults.add({ times: dice.between(1, 4), ...choose(dice, 'list') });
    await until(`a request to ${path || 'the cloud'}`, () => simulator.cloud.faults.triggered > met);
  };

/** Far off for a while, and then some minutes off until the next such fault. */
const skew =
  (sign) =>
  async ({ replicas, dice }) => {
    const replica = dice.pick(replicas);
    replica.clock.set(sign * dice.between(20 * MINUTE, 3 * HOUR));
    await sleep(dice.between(2500, 4000));
    replica.clock.set(sign * dice.between(5, 5 * MINUTE));
  };

/** Faults that come one after the other, as pairs of a name and a function. */
export const lane = (faults, times = 1) => Array(times).fill(Object.entries(faults)).flat();

export const SIGNALS = lane({
  SIGKILL: killAndStart,
  SIGSTOP: ({ dice, replicas }) => freeze(dice.pick(replicas), dice.between(200, 3000)),
});

export const AIMED_KILLS = lane({
  'SIGKILL between fetch and archive': killBeforeArchive,
  "SIGKILL after a list's page is archived": (campaign) => killAtWrite(campaign, 's3', /PUT.*\/raw\/feeds/),
  'SIGKILL after an upload to the lake': (campaign) => killAtWrite(campaign, 's3', /PUT.*\/lake\/detections/),
  'SIGKILL of the committer': (campaign) => killAtWrite(campaign, 's3', campaign.dice.pick(COMMITTER_WRITES)),
});

export const SIGNALS_AT_WRITES = lane({
  'SIGKILL after any write': (campaign) => killAtWrite(campaign, ...anyWrite(campaign.dice)),
  'SIGSTOP past the lease, after any write': freezeAtWrite,
});

export const RESTARTS = lane({
  'Postgres restarts': restart('postgres'),
  'Kafka restarts': restart('kafka'),
  'S3 restarts': restart('s3'),
});

export const CUTS = lane(
  {
    'Postgres: write made, answer cut': cut('postgres'),
    'Kafka: write made, answer cut': cut('kafka'),
    'S3: write made, answer cut': cut('s3'),
  },
  4,
);

export const BAD_ANSWERS = lane(
  {
    'service answers 429': misbehave((dice) => ({ status: 429, headers: dice.pick([{}, { 'retry-after': '1' }]) })),
    'service answers 5xx': misbehave((dice) => ({ status: dice.pick([500, 502, 503, 504]) })),
    'service answers slowly': misbehave((dice) => ({ delay_ms: dice.between(1000, 5000), times: dice.between(1, 3) })),
    // Half of a Worker's /metrics or of a list, sent as if it were all, may be a valid answer.
    'service cuts its answer': misbehave((dice, host) => ({
      damage: dice.pick(['cut', 'reset', host === 'cloud' ? 'truncate' : 'cut']),
    })),
  },
  2,
);

const misreceive =
  (choose) =>
  async ({ receiver: { server }, dice, until }) => {
    const met = server.faults.triggered;
    server.faults.add({ path: '_bulk', times: dice.between(1, 3), ...choose(dice) });
    await until('a delivery', () => server.faults.triggered > met);
  };

export const BAD_RECEIVER = lane({
  'destination answers 429 or 5xx': misreceive((dice) => ({ status: dice.pick([429, 500, 503]) })),
  'destination takes a batch late, or cuts its answer': misreceive((dice) =>
    dice.pick([{ delay_ms: 6000, times: 1 }, { damage: 'cut' }]),
  ),
  'destination answers 429 for single items': ({ receiver, dice }) =>
    receiver.failItems({ status: 429, times: dice.between(1, 20) }),
});

export const OUR_CLOCKS = lane({ 'our clock jumps forward': skew(1), 'our clock jumps back': skew(-1) }, 2);

export const SERVICE_CLOCKS = lane({
  // Further than the Workers keep a report, so that real gaps arise.
  "service's clock jumps forward": ({ simulator, dice }) => simulator.clock.advance(dice.between(31 * MINUTE, HOUR)),
  "service's clock jumps back": ({ simulator, dice }) => simulator.clock.advance(-dice.between(2, 10)),
});
